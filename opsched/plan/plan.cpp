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

void PlainStage::resize(const Resizer& resize) {
  tensor = resize(tensor);
  axes = resize(axes);
  store = resize(store);
  body = resize(body);
  if (detour) detour = {resize(detour->test), resize(detour->body)};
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
  for (const auto& [tensor, constant, holds_sizes] : task.inputs) {
    plan.operands.push_back({tensor, tensor.id, {}, constant, holds_sizes});
  }
  for (const Stage& stage : task.stages) {
    plan.stages.push_back(plain_stage(stage, "t" + std::to_string(stage.tensor.id)));
  }
  PlainStage& last = plan.stages.back();
  last.name = "out";
  if (task.placement) std::tie(last.tensor.shape, last.store) = std::tie(task.placement->shape, task.placement->at);
  return plan;
}

bool can_pack(const PlainPlan& plan, const PlainStage& stage, const Expr& load) {
  const int id = load->tensor.id;
  if (plan.stage_of(load->tensor) >= 0 || !plan.operands[id].constant || has_lookup(load) || depends_on_sizes(load))
    return false;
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

runtime::Formula to_formula(const Extent& extent) {
  using runtime::Formula;
  if (!extent.varies()) return {Formula::Op::constant, extent};
  const auto join = [](Formula::Op op, std::optional<Formula>& total, const Formula& more) {
    total = total ? Formula{op, 0, {*total, more}} : more;
  };
  std::optional<Formula> sum;
  for (const auto& [coefficient, atoms] : extent.formula()->terms) {
    std::optional<Formula> product;
    if (coefficient != 1 || atoms.empty()) product = to_formula(coefficient);
    for (const Atom* atom : atoms) {
      const Formula::Op op = atom->kind == Atom::Kind::quotient ? Formula::Op::divide
                             : atom->kind == Atom::Kind::min    ? Formula::Op::min
                                                                : Formula::Op::max;
      join(Formula::Op::multiply, product,
           atom->kind == Atom::Kind::dimension ? Formula{Formula::Op::dimension, atom->dimension.slot}
                                               : Formula{op, 0, {to_formula(atom->left), to_formula(atom->right)}});
    }
    join(Formula::Op::add, sum, *product);
  }
  return *sum;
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
