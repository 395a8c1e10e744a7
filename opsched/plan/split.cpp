#include "opsched/plan/split.hpp"

#include <utility>

#include "graph/expr/contraction.hpp"

namespace nt {

PlainStage split_reduction(PlainStage& stage, int64_t steps, int id) {
  Contraction sum = *find_contraction(stage.axes, stage.body);
  const Reducer reducer = sum.reduction->reducer;
  std::vector<Var> reduced = sum.reduction->axes;
  const Var part = fresh_var(ceil_div(reduced.back().count(), steps));
  const Var whole = std::exchange(reduced.back(), fresh_var(steps));
  const Index position = Index(part) * steps + reduced.back();
  for (Expr& operand : sum.operands) {
    operand = select(in_range(position, whole.count()), substitute(operand, {{whole, position}}),
                     identity_of(reducer, operand.type()));
  }
  std::vector<Var> axes = stage.axes;
  axes.insert(axes.begin(), part);
  const Expr term = sum.is_product() ? sum.operands[0] * sum.operands[1] : sum.operands[0];
  PlainStage parts =
      plain_stage({{id, term.type(), extents_of(axes)}, axes, reduce(reducer, reduced, term)}, stage.name + "_parts");
  stage.body = replace(stage.body, sum.reduction, reduce(reducer, {part}, load(parts.tensor, parts.store)));
  return parts;
}

}  // namespace nt
