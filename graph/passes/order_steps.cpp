#include "graph/passes/order_steps.hpp"

#include <algorithm>
#include <utility>

#include "graph/expr/rewrite.hpp"

namespace nt {
namespace {

bool is_jump(const Action& action) {
  const Control* control = std::get_if<Control>(&action);
  return control != nullptr && control->kind == Control::Kind::jump_unless;
}

/// Each region has a list that is still growing. Whatever a step needs is appended to the list of its own region first,
/// and an operation joins its region's list only when it is whole. So what a loop's body needs from outside the loop
/// comes before the loop.
class StepOrder {
 public:
  StepOrder(const Dataflow& flow, const TaskGroups& groups)
      : flow_(flow),
        control_(flow.graph.control),
        groups_(groups),
        makers_(control_),
        lists_(control_.regions.size()) {}

  std::vector<Action> run() && {
    for (const int id : flow_.order) {
      const bool is_stored = flow_.graph.home(id) != id;
      if (groups_.contains(id) && flow_.stages.at(id).region == 0 && !is_stored) place_task(id);
    }
    Needs of_ports;
    for (const Port& port : flow_.graph.outputs()) add_needs(port.tensor.shape, of_ports);
    meet(of_ports);
    place_operation({0, {{0, control_.regions[0].checks}}});
    return std::move(lists_[0]);
  }

 private:
  Needs needs_of(const Action& action) const {
    Needs needs;
    if (std::holds_alternative<Control>(action)) {
      add_needs(flow_.graph, action, needs);
      return needs;
    }
    const Resizer note([&](const Dimension& dimension) {
      needs.slots.push_back(dimension.slot);
      return Extent(dimension);
    });
    for (const int id : groups_.at(std::get<int>(action))) {
      const Stage& stage = flow_.stages.at(id);
      std::ranges::copy(loaded_tensors(stage.body), std::back_inserter(needs.tensors));
      if (!control_.sizes.empty()) note(stage);
    }
    std::erase_if(needs.tensors, [&](int id) { return flow_.stages.contains(id) && !groups_.contains(id); });
    return needs;
  }

  void meet(const Needs& needs) {
    for (const int id : needs.tensors) {
      if (groups_.contains(id)) place_task(id);
    }
    for (const int number : makers_.of(needs)) {
      if (begun_.insert(number).second) place_operation(control_.operations[number]);
    }
  }

  void place_task(int id) {
    if (!placed_.insert(id).second) return;
    meet(needs_of(id));
    lists_[flow_.stages.at(id).region].emplace_back(id);
  }

  /// A jump's target is kept relative to the list that it is in.
  static void append(std::vector<Action>& list, std::vector<Action> more) {
    for (Action& action : more) {
      if (is_jump(action)) std::get<Control>(action).target += static_cast<int>(list.size());
    }
    std::ranges::move(more, std::back_inserter(list));
  }

  void place_operation(const Operation& operation) {
    std::vector<Action> steps;
    std::vector<int> starts;
    std::vector<size_t> own_jumps;
    for (const Part& part : operation.parts) {
      for (const Action& action : part.actions) meet(needs_of(action));
      starts.push_back(static_cast<int>(steps.size()));
      if (part.region != operation.region) append(steps, std::exchange(lists_[part.region], {}));
      for (const Action& action : part.actions) {
        if (is_jump(action)) own_jumps.push_back(steps.size());
        const int* stage = std::get_if<int>(&action);
        if (stage == nullptr || placed_.insert(*stage).second) steps.push_back(action);
      }
    }
    starts.push_back(static_cast<int>(steps.size()));
    for (const size_t jump : own_jumps) {
      int& target = std::get<Control>(steps[jump]).target;
      target = starts[target];
    }
    append(lists_[operation.region], std::move(steps));
  }

  const Dataflow& flow_;
  const ControlFlow& control_;
  const TaskGroups& groups_;
  Makers makers_;
  std::vector<std::vector<Action>> lists_;  ///< By region.
  std::set<int> placed_, begun_;            ///< Tasks, and operations.
};

}  // namespace

std::vector<Action> order_steps(const Dataflow& flow, const TaskGroups& groups) {
  return StepOrder(flow, groups).run();
}

}  // namespace nt
