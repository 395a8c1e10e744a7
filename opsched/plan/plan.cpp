#include "opsched/plan/plan.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace nt {
namespace {

/// A schedule may give the reduction a stage of its own, which leaves the epilogue's loads as they were.
bool epilogue_reads(const PlainStage& stage, int id) {
  bool found = false;
  visit(stage.body, [&](const Expr& node) {
    found = found || (node->op == Op::load && node->tensor.id == id);
    return node->op != Op::reduce;
  });
  return found;
}

}  // namespace

void PlainStage::bind(const Bindings& bindings) {
  store = substitute(store, bindings);
  body = substitute(body, bindings);
  if (detour) detour = {substitute(detour->test, bindings), substitute(detour->body, bindings)};
}

PlainStage plain_stage(const Stage& stage, std::string name) {
  return {.name = std::move(name),
          .tensor = stage.tensor,
          .axes = stage.axes,
          .store = to_indices(stage.axes),
          .body = stage.body};
}

PlainPlan plain_plan(const Task& task) {
  PlainPlan plan;
  for (const auto& [tensor, constant] : task.inputs) plan.operands.push_back({tensor, tensor.id, {}, constant});
  for (const Stage& stage : task.stages) {
    plan.stages.push_back(plain_stage(stage, "t" + std::to_string(stage.tensor.id)));
  }
  plan.stages.back().name = "out";
  return plan;
}

bool can_pack(const PlainPlan& plan, const PlainStage& stage, const Expr& load) {
  const int id = load->tensor.id;
  if (plan.stage_of(load->tensor) >= 0 || !plan.operands[id].constant || has_lookup(load)) return false;
  // Padding or overlapping windows would make the packed form larger than the constant.
  const auto is_plain = [](const Index& index) { return index.terms().size() <= 1 || index.range().min == 0; };
  std::vector<Var> scope = stage.axes;
  for (const Expr& reduction : reductions_in(stage.body)) {
    scope.insert(scope.end(), reduction->axes.begin(), reduction->axes.end());
  }
  const auto same_tensor = [&](const Expr& other) { return other->tensor.id == id; };
  const auto reads_it = [&](const PlainStage& other) { return std::ranges::count(loaded_tensors(other.body), id) > 0; };
  return std::ranges::all_of(load->indices, is_plain) && std::ranges::count_if(plan.stages, reads_it) == 1 &&
         element_count(extents_of(used_vars(load, scope))) <= element_count(load->tensor.shape) &&
         std::ranges::count_if(find_all(stage.body, Op::load), same_tensor) == 1 && !epilogue_reads(stage, id);
}

std::string describe(const Operand& operand, Printer& print) {
  const Tensor& tensor = operand.tensor;
  return fmt::format("{}: {} {}, from t{}\n", print(tensor), to_string(tensor.type), to_string(tensor.shape),
                     operand.input);
}

std::string describe(const PlainStage& stage, Printer& print) {
  std::string text = fmt::format("for {}\n", print.declare(stage.axes, "i"));
  text += fmt::format("  {}[{}] = {}\n", stage.name, print(stage.store), print(stage.body));
  if (!stage.detour) return text;
  return text + fmt::format("  but where {}\n    it is {}\n", print(stage.detour->test), print(stage.detour->body));
}

}  // namespace nt
