#include "graph/ops/loss.hpp"

#include "graph/ops/reduction.hpp"

namespace nt::ops {

Tensor negative_log_likelihood(Graph& graph, const Tensor& scores, const Tensor& targets,
                               const std::optional<Tensor>& weights, std::optional<int64_t> ignored_target,
                               LossReduction reduction) {
  const Extent classes = scores.shape[resolve_axis(1, scores.rank())];
  require_shape(graph, targets, joined({scores.shape[0]}, part(scores.shape, 2, scores.rank())), "the targets");
  if (weights) require_shape(graph, *weights, {classes}, "the weights");
  const auto unless_ignored = [&](const Indices& i, const Expr& value) {
    if (!ignored_target) return value;
    const Expr ignored = equal(cast(DType::i64, load(targets, i)), integer_constant(DType::i64, *ignored_target));
    return select(ignored, constant_like(value, 0), value);
  };
  const auto target = [&](const Indices& i) {
    return lookup(unless_ignored(i, cast(DType::i64, load(targets, i))), classes);
  };
  const auto weight = [&](const Indices& i) {
    return weights ? load(*weights, {target(i)}) : real_constant(scores.type, 1);
  };

  const Tensor losses = graph.compute("nll_loss " + to_string(scores.shape), targets.shape, [&](const Indices& i) {
    return unless_ignored(i, -load(scores, joined({i[0], target(i)}, part(i, 1, targets.rank()))) * weight(i));
  });
  if (reduction == LossReduction::none) return losses;
  const auto total = [&](const Tensor& x) {
    return reduce_axes(graph, x, axis_range(0, x.rank()), {Reducer::sum, false, "sum"});
  };
  if (reduction == LossReduction::sum) return total(losses);
  const Tensor shares =
      graph.compute("", targets.shape, [&](const Indices& i) { return unless_ignored(i, weight(i)); });
  return binary(graph, Op::div, total(losses), total(shares));
}

}  // namespace nt::ops
