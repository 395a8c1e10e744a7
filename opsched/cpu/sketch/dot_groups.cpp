#include "opsched/cpu/sketch/dot_groups.hpp"

#include <algorithm>
#include <utility>

#include "graph/expr/contraction.hpp"
#include "graph/expr/narrow.hpp"
#include "opsched/plan/axes.hpp"

namespace nt::cpu {
namespace {

/// Whether the product is zero wherever the axis is run past its end. One zero factor shows that only for integers, as
/// the other might be NaN.
bool vanishes_beyond(const Expr& term, const Var& axis, int64_t more) {
  const Expr beyond = substitute(term, {{axis, Index(fresh_var(more)) + axis.extent}});
  const auto is_zero = [](const Expr& factor) { return factor == integer_constant(factor.type(), 0); };
  return is_zero(beyond) || (!is_float(term.type()) && std::ranges::any_of(beyond->args, is_zero));
}

}  // namespace

Expr outer_reduction(const Expr& body) {
  const std::vector<Expr> found = reductions_in(body);
  const bool is_nest =
      found.size() == 2 && std::ranges::all_of(found, is_sum_of_products) && has_reduction(found[0]->args[0]);
  const auto is_bytes = [](const Expr& load) { return is_byte(load.type()); };
  return is_nest && std::ranges::any_of(find_all(found[1], Op::load), is_bytes) ? found[0] : sole_reduction(body);
}

bool pad_to_groups(PlainStage& stage, int64_t group) {
  const Expr sum = reductions_in(stage.body).back();
  Expr term = sum->args[0];
  std::vector<Var> axes = sum->axes;
  // A group of the first factor, which is the data, should be one word of memory.
  const auto is_contiguous = [&](const Var& axis) {
    const std::vector<Expr> loads = find_all(term->args[0], Op::load);
    return !loads.empty() && memory_stride(loads[0], axis) == 1;
  };
  if (const auto best = std::find_if(axes.rbegin(), axes.rend(), is_contiguous); best != axes.rend()) {
    std::rotate(best.base() - 1, best.base(), axes.end());
  }
  if (axes.back().varies()) return false;
  if (const int64_t more = floor_mod(-axes.back().extent, group); more > 0) {
    if (!vanishes_beyond(term, axes.back(), more)) return false;
    const Var shorter = std::exchange(axes.back(), fresh_var(axes.back().extent + more));
    term = substitute(term, {{shorter, axes.back()}});
  }
  stage.body = replace(stage.body, sum, reduce(Reducer::sum, axes, term));
  return true;
}

std::optional<Dot> prepare_groups(PlainStage& stage, const Target& target) {
  const Expr sum = reductions_in(stage.body).back();
  const std::optional<Dot> dot = choose_dot(sum, target);
  const bool is_worth_it = dot && !has_lookup(sum) && capacity_of(extents_of(sum->axes)) > dot->group;
  return is_worth_it && pad_to_groups(stage, dot->group) ? dot : std::nullopt;
}

void cut_groups(StagePlan& stage, const Dot& dot) {
  const Expr sum = reductions_in(stage.body).back();
  std::vector<Var> axes = sum->axes;
  const Var whole = std::exchange(axes.back(), fresh_var(axes.back().extent / dot.group));
  stage.dot = dot;
  stage.group = fresh_var(dot.group);
  const Expr term = substitute(sum->args[0], {{whole, Index(axes.back()) * dot.group + stage.group}});
  stage.body = replace(stage.body, sum, reduce(Reducer::sum, axes, reduce(Reducer::sum, {stage.group}, term)));
}

}  // namespace nt::cpu
