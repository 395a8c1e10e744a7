#include "graph/ops/attention.hpp"

#include <cmath>

#include "graph/ops/elementwise.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/normalization.hpp"
#include "graph/ops/reduction.hpp"

namespace nt::ops {
namespace {

Tensor share_heads(Graph& graph, const Tensor& x, int64_t heads) {
  require_rank(x, 4, "the keys and the values");
  if (x.shape[1] == heads) return x;
  require(x.shape[1] > 0 && heads % x.shape[1] == 0, "{} query heads cannot share {} key heads", heads, x.shape[1]);
  return view(graph, x, with(x.shape, 1, heads),
              [&](const Indices& i) { return with(i, 1, i[1] / (heads / x.shape[1])); });
}

/// The softmax of each row of the scores, as if the row also held its head's sink.
Tensor softmax_beside(Graph& graph, const Tensor& scores, const Tensor& sinks) {
  require_shape(sinks, {scores.shape[1]}, "the sinks");
  const Tensor sink = unsqueeze(graph, convert(graph, sinks, scores.type), {1, 2});
  const Tensor top = map(graph, "", reduce_axes(graph, scores, {3}, {.reducer = Reducer::max}), sink, maximum);
  const Tensor growth = map(graph, "", scores, top, [](const Expr& a, const Expr& b) { return unary(Op::exp, a - b); });
  const Tensor sum = map_all(graph, "", {reduce_axes(graph, growth, {3}, {}), sink, top},
                             [](const Elements& e) { return e[0] + unary(Op::exp, e[1] - e[2]); });
  return map(graph, "softmax " + to_string(scores.shape), growth, sum, std::divides<>());
}

}  // namespace

Tensor split_heads(Graph& graph, const Tensor& x, int64_t heads) {
  require_rank(x, 3, "a tensor with merged heads");
  require(heads > 0 && x.shape[2] % heads == 0, "{} features do not form {} heads", x.shape[2], heads);
  return transpose(graph, reshape(graph, x, {x.shape[0], x.shape[1], heads, x.shape[2] / heads}), {0, 2, 1, 3});
}

Tensor merge_heads(Graph& graph, const Tensor& x) {
  const Tensor by_position = transpose(graph, x, {0, 2, 1, 3});
  return reshape(graph, by_position, {x.shape[0], x.shape[2], x.shape[1] * x.shape[3]});
}

Attention attention(Graph& graph, const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionOptions& options) {
  require_rank(query, 4, "the queries");
  const int64_t heads = query.shape[1];
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.shape[3])));
  const Tensor products = matmul(graph, query, transpose(graph, share_heads(graph, key, heads), {0, 1, 3, 2}));
  Attention steps;
  steps.scores = steps.capped = map(graph, "scale", products, [&](const Expr& v) { return v * scale; });
  if (const double cap = options.softcap; cap > 0) {
    steps.capped = map(graph, "softcap", steps.scores, [&](const Expr& v) { return unary(Op::tanh, v / cap) * cap; });
  }
  steps.biased = steps.capped;
  if (options.bias) {
    require_broadcasts_to(graph, *options.bias, products.shape, "the mask");
    steps.biased = map(graph, "mask", steps.capped, *options.bias, [&](const Expr& score, const Expr& bias) {
      // A hidden row is zero even if its query is padding that is not finite.
      return options.hides_rows ? select(equal(bias, -infinity), bias, score + bias) : score + bias;
    });
  }
  const DType type = options.softmax_type.value_or(query.type);
  const Tensor logits = convert(graph, convert(graph, steps.biased, type), is_half(type) ? DType::f32 : type);
  const Tensor weights = options.sinks        ? softmax_beside(graph, logits, *options.sinks)
                         : options.hides_rows ? masked_softmax(graph, logits, {3})
                                              : softmax(graph, logits, {3});
  steps.weights = convert(graph, convert(graph, weights, type), query.type);
  steps.result = matmul(graph, convert(graph, steps.weights, value.type), share_heads(graph, value, heads));
  return steps;
}

Tensor rotate_pairs(Graph& graph, const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved) {
  require_rank(x, 4, "the input");
  require_rank(cosines, 3, "the cosines");
  require_shape(graph, sines, cosines.shape, "the sines");
  const int64_t pairs = cosines.shape[2];
  require(pairs > 0 && 2 * pairs <= x.shape[3], "{} features do not hold {} pairs", x.shape[3], pairs);
  require_broadcasts_to(graph, cosines, {x.shape[0], x.shape[2], pairs}, "the table of angles");
  return graph.compute("rotary_embedding " + to_string(x.shape), x.shape, [&](const Indices& i) {
    const Index pair = interleaved ? i[3] / 2 : i[3] % pairs;
    const Index side = interleaved ? i[3] % 2 : i[3] / pairs;
    const Index partner = interleaved ? pair * 2 + 1 - side : pair + pairs - side * pairs;
    const Indices angle = broadcast_indices(cosines.shape, {i[0], i[2], pair});
    const Expr cross = load(x, with(i, 3, partner)) * load(sines, angle);
    const Expr rotated = load(x, i) * load(cosines, angle) + select(in_range(side, 1), -cross, cross);
    return select(in_range(i[3], 2 * pairs), rotated, load(x, i));
  });
}

}  // namespace nt::ops
