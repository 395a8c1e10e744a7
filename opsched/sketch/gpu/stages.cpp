#include "opsched/sketch/gpu/stages.hpp"

#include <algorithm>
#include <numeric>

#include "graph/expr/rewrite.hpp"
#include "opsched/sketch/axes.hpp"

namespace nt {
namespace {

/// With fewer, most of a fragment would be padding.
constexpr int64_t fewest_fragment_points = 8, fewest_fragment_terms = 16;
constexpr int finishing_threads = 128;

Bindings spread(const std::vector<Var>& vars, const Var& whole) {
  return bind_vars(vars, split_position(whole, extents_of(vars)));
}

/// The least distance in memory between what the expression loads for the first two values of `var`.
int64_t first_step(const Expr& expr, const Var& var) {
  int64_t least = max_elements;
  for (const Expr& load : find_all(expr, Op::load)) {
    const Index address = flatten(load->indices, load->tensor.shape);
    const Index step = substitute(address, {{var, 1}}) - substitute(address, {{var, 0}});
    if (step.is_constant() && step.offset() != 0) least = std::min(least, std::abs(step.offset()));
  }
  return least;
}

/// The widest vectors along `var` in which the expression loads something.
int vector_width(const Expr& expr, const Var& var) {
  for (int width = widest_access; width > 1; width /= 2) {
    const Var lane = fresh_var(width);
    const Bindings vectors{{var, Index(fresh_var(ceil_div(var.extent, width))) * width + lane}};
    for (const Expr& load : find_all(expr, Op::load)) {
      if (var.extent % width == 0 && is_vector_access(load->tensor, substitute(load->indices, vectors), lane))
        return width;
    }
  }
  return 1;
}

void set_factors(StagePlan& stage, const Expr& left, const Expr& right) {
  const Expr reduction = sole_reduction(stage.body);
  stage.body = replace(stage.body, reduction, reduce(Reducer::sum, reduction->axes, left * right));
}

void store_as_half(Plan& plan, StagePlan& stage) {
  std::array<Expr, 2> factors = *factors_of(stage);
  for (Expr& factor : factors) {
    const auto id = factor->tensor.id;
    if (factor->op != Op::load || id >= std::ssize(plan.operands) || !plan.operands[id].constant) continue;
    int readers = 0;
    for (const StagePlan& other : plan.stages) {
      visit(other.body,
            [&](const Expr& node) { return readers += node->op == Op::load && node->tensor.id == id, true; });
    }
    const Expr epilogue = replace(stage.body, sole_reduction(stage.body), real_constant(DType::f32, 0));
    if (readers > 1 || std::ranges::count(loaded_tensors(epilogue), id) > 0 || factors[0] == factors[1]) continue;

    Operand& operand = plan.operands[id];
    Task packing = operand.packing.value_or(Task{"halve", {{{0, DType::f32, operand.tensor.shape}, true}}, {}});
    const Tensor whole = packing.stages.empty() ? packing.inputs[0].tensor : packing.output();
    packing.stages.push_back(
        make_stage(whole.id + 1, whole.shape, [&](const Indices& at) { return cast(DType::f16, load(whole, at)); }));
    operand.packing = std::move(packing);
    operand.tensor.type = DType::f16;
    factor = cast(DType::f32, load(operand.tensor, factor->indices, cast(DType::f16, factor->args[0])));
  }
  set_factors(stage, factors[0], factors[1]);
}

}  // namespace

Var joined(const std::vector<Var>& vars) { return fresh_var(element_count(extents_of(vars))); }

void join_groups(StagePlan& stage, const AxisGroups& groups, const std::array<Var, 3>& axes) {
  Bindings bindings;
  for (size_t g = 0; g < axes.size(); ++g) std::ranges::copy(spread(groups[g], axes[g]), std::back_inserter(bindings));
  stage.axes.assign(axes.begin(), axes.end());
  stage.store = substitute(stage.store, bindings);
  stage.body = substitute(stage.body, bindings);
  if (stage.detour) stage.detour = {substitute(stage.detour->test, bindings), substitute(stage.detour->body, bindings)};
  if (const std::vector<Expr> found = find_all(stage.body, Op::reduce); found.size() == 1) {
    const Var terms = joined(found[0]->axes);
    const Expr term = substitute(found[0]->args[0], spread(found[0]->axes, terms));
    stage.body = replace(stage.body, found[0], reduce(found[0]->reducer, {terms}, term));
  }
}

void join_groups(StagePlan& stage, const AxisGroups& groups) {
  join_groups(stage, groups, {joined(groups[0]), joined(groups[1]), joined(groups[2])});
}

std::optional<std::array<Expr, 2>> factors_of(const StagePlan& stage) {
  const std::vector<Expr> found = find_all(stage.body, Op::reduce);
  if (found.size() != 1 || found[0]->reducer != Reducer::sum || found[0].type() != DType::f32) return std::nullopt;
  const Expr& term = found[0]->args[0];
  if (term->op != Op::mul || has_lookup(term) || term->args[0]->op == Op::constant ||
      term->args[1]->op == Op::constant) {
    return std::nullopt;
  }
  return std::array{term->args[0], term->args[1]};
}

void prepare_points(StagePlan& stage, const GpuTarget& gpu) {
  PointTiling tiling{.shuffles = gpu.api == runtime::GpuApi::cuda};
  const Var& columns = stage.axes[2];
  tiling.lanes = static_cast<int>(std::gcd<int64_t>(columns.extent, widest_access));
  if (const Expr reduction = sole_reduction(stage.body)) {
    const Expr& term = reduction->args[0];
    tiling.along_terms = first_step(term, columns) > 1 && first_step(term, reduction->axes[0]) == 1;
    if (tiling.along_terms) tiling.lanes = vector_width(term, reduction->axes[0]);
  }
  stage.gpu.work = tiling;
}

void prepare_product(StagePlan& stage) {
  std::array<Expr, 2> factors = *factors_of(stage);
  if (uses(factors[0], stage.axes[2]) || uses(factors[1], stage.axes[1])) std::swap(factors[0], factors[1]);
  set_factors(stage, factors[0], factors[1]);
  const Var terms = sole_reduction(stage.body)->axes[0];
  ProductTiling tiling;
  for (int s = 0; s < 2; ++s) {
    ProductSide& side = tiling.sides[s];
    side.along_depth = first_step(factors[s], terms) <= first_step(factors[s], stage.axes[1 + s]);
    side.lanes = vector_width(factors[s], side.along_depth ? terms : stage.axes[1 + s]);
  }
  stage.gpu.work = tiling;
}

StagePlan prepared(StagePlan stage, const GpuTarget& gpu) {
  straighten_reductions(stage);
  split_axes(stage);
  AxisGroups groups;
  if (const auto factors = factors_of(stage)) {
    for (const Var& axis : stage.axes) {
      const bool left = uses((*factors)[0], axis), right = uses((*factors)[1], axis);
      groups[left == right ? 0 : left ? 1 : 2].push_back(axis);
    }
  }
  if (!groups[1].empty() && !groups[2].empty()) {
    // Neighbouring threads take neighbouring columns, so those are the ones that the result has side by side.
    const auto position = [&](const Var& axis) { return std::ranges::find(stage.axes, axis); };
    if (position(groups[1].back()) > position(groups[2].back())) std::swap(groups[1], groups[2]);
    join_groups(stage, groups);
    prepare_product(stage);
    return stage;
  }
  join_contiguous_axes(stage);
  groups = {stage.axes};
  for (int g = 2; g > 0 && !groups[0].empty(); --g) {
    groups[g] = {groups[0].back()};
    groups[0].pop_back();
  }
  join_groups(stage, groups);
  prepare_points(stage, gpu);
  return stage;
}

bool use_tensor_cores(Plan& plan, StagePlan& stage, Precision precision) {
  auto* tiling = std::get_if<ProductTiling>(&stage.gpu.work);
  if (!tiling || std::min(stage.axes[1].extent, stage.axes[2].extent) < fewest_fragment_points ||
      sole_reduction(stage.body)->axes[0].extent < fewest_fragment_terms) {
    return false;
  }
  tiling->precision = precision;
  if (precision == Precision::fp16) store_as_half(plan, stage);
  return true;
}

StagePlan split_reduction(StagePlan& stage, int64_t terms, int id, const GpuTarget& gpu) {
  const Expr reduction = sole_reduction(stage.body);
  const Var whole = reduction->axes[0], batch = stage.axes[0];
  const Var part = fresh_var(ceil_div(whole.extent, terms)), term = fresh_var(terms);
  const Var both = fresh_var(part.extent * batch.extent);
  const Tensor partial{id, reduction.type(), {both.extent, stage.axes[1].extent, stage.axes[2].extent}};

  StagePlan rest = stage;
  const Expr share = load(partial, {Index(part) * batch.extent + batch, stage.axes[1], stage.axes[2]});
  rest.body = replace(stage.body, reduction, reduce(reduction->reducer, {part}, share));
  rest.gpu.work = PointTiling{.threads = std::min(finishing_threads, gpu.block_threads),
                              .lanes = static_cast<int>(std::gcd<int64_t>(stage.axes[2].extent, widest_access))};

  const Index position = Index(both) / batch.extent * terms + term;
  const auto masked = [&](const Expr& value) {
    return select(in_range(position, whole.extent),
                  substitute(value, {{batch, Index(both) % batch.extent}, {whole, position}}),
                  identity_of(reduction->reducer, value.type()));
  };
  const Expr& value = reduction->args[0];
  stage.body = reduce(reduction->reducer, {term},
                      stage.gpu.product() ? masked(value->args[0]) * masked(value->args[1]) : masked(value));
  stage.name += "_parts";
  stage.tensor = partial;
  stage.axes[0] = both;
  stage.store = to_indices(stage.axes);
  return rest;
}

}  // namespace nt
