#include "graph/control.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "graph/base/error.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/expr/sizes.hpp"
#include "graph/graph.hpp"

namespace nt {

bool ControlFlow::encloses(int outer, int inner) const {
  while (inner > outer) inner = regions[inner].parent;
  return inner == outer;
}

int ControlFlow::common_region(int a, int b) const {
  while (!encloses(a, b)) a = regions[a].parent;
  return a;
}

void add_needs(const Shape& shape, Needs& needs) {
  for (const Extent& extent : shape) {
    for (const Dimension& dimension : dimensions_in(extent)) needs.slots.push_back(dimension.slot);
  }
}

void add_needs(const Graph& graph, const Action& action, Needs& needs) {
  if (const Control* control = std::get_if<Control>(&action)) {
    std::ranges::copy(control->inputs, std::back_inserter(needs.tensors));
    return add_needs(control->values, needs);
  }
  const Stage* stage = graph.stage(std::get<int>(action));
  if (stage == nullptr) return;
  std::ranges::copy(loaded_tensors(stage->body), std::back_inserter(needs.tensors));
  const Resizer note([&](const Dimension& dimension) {
    needs.slots.push_back(dimension.slot);
    return Extent(dimension);
  });
  note(*stage);
}

Makers::Makers(const ControlFlow& control) {
  for (int number = 0; number < std::ssize(control.operations); ++number) {
    for (const int id : control.operations[number].results) by_tensor_[id] = number;
    for (const int slot : control.operations[number].slots) by_slot_[slot] = number;
  }
}

std::vector<int> Makers::of(const Needs& needs) const {
  std::vector<int> found;
  for (const int id : needs.tensors) {
    if (by_tensor_.contains(id)) found.push_back(by_tensor_.at(id));
  }
  for (const int slot : needs.slots) {
    if (by_slot_.contains(slot)) found.push_back(by_slot_.at(slot));
  }
  return found;
}

Reach reach_of(const Graph& graph, Needs needs) {
  const Makers makers(graph.control);
  Reach reach;
  while (!needs.tensors.empty() || !needs.slots.empty()) {
    const Needs met = std::exchange(needs, {});
    reach.slots.insert(met.slots.begin(), met.slots.end());
    for (const int id : met.tensors) {
      if (reach.tensors.insert(id).second && !graph.is_constant(graph.tensor(id))) add_needs(graph, id, needs);
    }
    for (const int number : makers.of(met)) {
      if (!reach.operations.insert(number).second) continue;
      for (const Part& part : graph.control.operations[number].parts) {
        for (const Action& action : part.actions) add_needs(graph, action, needs);
      }
    }
  }
  return reach;
}

std::vector<std::string> inputs_among(const Graph& graph, const Reach& reach) {
  std::vector<std::string> quoted;
  for (const Port& input : graph.inputs()) {
    if (reach.tensors.contains(input.tensor.id)) quoted.push_back('"' + input.name + '"');
  }
  return quoted;
}

int Graph::keep(const std::string& label, const Shape& shape, const ElementFunction& element) {
  Stage stage = make_stage(0, shape, element);
  stage.tensor.id = size();
  nodes_.push_back({.stage = std::move(stage), .label = label, .region = control.region});
  return size() - 1;
}

int Graph::store(const Tensor& target, const Shape& shape, const ElementFunction& element,
                 const std::function<Indices(const Indices&)>& place) {
  const int id = keep("", shape, element);
  nodes_[id].home = target.id;
  if (place) nodes_[id].placement = {capacities(target.shape), place(to_indices(nodes_[id].stage.axes))};
  ensure(place || capacities(shape) == capacities(target.shape), "a stored stage is not laid out as its target is");
  return id;
}

Tensor Graph::alias(const Tensor& memory, Shape shape) {
  const Tensor other = storage(memory.type, std::move(shape));
  nodes_[other.id].home = memory.id;
  return other;
}

Dimension Graph::new_size(std::string_view name, Range range, const Extent& typical, std::string_view role,
                          bool is_capped) {
  const auto number = static_cast<int>(control.sizes.size());
  const Dimension dimension{fmt::format("{}{}", name, number + 1), static_cast<int>(dimensions.size()) + number,
                            range.min, range.max, std::clamp(typical.typical(), range.min, range.max)};
  const std::string origin = control.place.empty() ? std::string(role) : fmt::format("{} of {}", role, control.place);
  control.sizes.push_back({dimension, typical, origin, is_capped});
  return dimension;
}

bool Graph::is_counted(const Extent& extent) const {
  return std::ranges::any_of(dimensions_in(extent), [&](const Dimension& dimension) {
    return std::ranges::count(control.sizes, dimension, &CountedSize::dimension) > 0;
  });
}

std::vector<int64_t> Graph::with_counted_sizes(std::vector<int64_t> given) const {
  for (const CountedSize& size : control.sizes) {
    const int64_t value = size.typical.with([&](const Dimension& term) { return Extent(given.at(term.slot)); });
    given.push_back(std::clamp(value, size.dimension.least, size.dimension.most));
  }
  return given;
}

}  // namespace nt
