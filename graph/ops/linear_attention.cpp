#include "graph/ops/linear_attention.hpp"

#include <algorithm>

#include "graph/ops/movement.hpp"
#include "graph/ops/scalar.hpp"

namespace nt::ops {
namespace {

void check_operands(const LinearAttentionInputs& in) {
  const int64_t batch = in.query.shape[0], length = in.query.shape[2], depth = in.query.shape[3];
  const int64_t heads = in.value.shape[1];
  require(length <= most_steps, "a sequence may have {} steps, not {}", most_steps, length);
  require_shape(in.key, {batch, in.key.shape[1], length, depth}, "the keys, by head,");
  require_shape(in.value, {batch, heads, length, in.value.shape[3]}, "the values, by head,");
  require_shape(in.state, {batch, heads, depth, in.value.shape[3]}, "the past state");
  require(heads % in.key.shape[1] == 0 &&
              std::max<int64_t>(heads, in.query.shape[1]) % std::min<int64_t>(heads, in.query.shape[1]) == 0,
          "{} query, {} key and {} value heads do not share evenly", in.query.shape[1], in.key.shape[1], heads);
  if (in.decay)
    require_shape(*in.decay, {batch, heads, length, in.decay->shape[3] == 1 ? 1 : depth}, "the decay, by head,");
  if (in.rate) require_shape(*in.rate, {batch, in.rate->shape[1] == 1 ? 1 : heads, length, 1}, "the rate, by head,");
}

}  // namespace

LinearAttention linear_attention(Graph& graph, const LinearAttentionInputs& in) {
  check_operands(in);
  const int64_t length = in.query.shape[2], depth = in.query.shape[3], heads = in.value.shape[1];
  const Shape step_shape{in.state.shape[0], std::max<int64_t>(heads, in.query.shape[1]), in.value.shape[3]};
  const std::string label = "linear_attention " + to_string(in.state.shape);
  std::vector<Tensor> results, states;
  Tensor state = in.state;
  for (int64_t time = 0; time < length; ++time) {
    // Read from memory, so that all steps are calls of the same few tasks. A lone element would become a literal.
    const Index now = lookup(load(integer_table(graph, {2}, {time, time}), {0}), length);
    // This step's element of x, for the batch entry and head that `i` starts with, among `count` heads.
    const auto at = [&](const Tensor& x, const Indices& i, int64_t count, const Index& feature) {
      return load(x, {i[0], i[1] / (count / x.shape[1]), now, x.shape[3] == 1 ? Index() : feature});
    };
    if (in.decay) {
      state = graph.compute("decay", state.shape, [&](const Indices& i) {
        return load(state, i) * unary(Op::exp, at(*in.decay, i, heads, i[2]));
      });
    }
    const Tensor update = graph.compute(in.rate ? label : "", with(step_shape, 1, heads), [&](const Indices& i) {
      const Expr value = at(in.value, i, heads, i[2]);
      if (!in.rate) return value;
      const Var k = fresh_var(depth);
      const Expr recalled = reduce(Reducer::sum, {k}, at(in.key, i, heads, k) * load(state, {i[0], i[1], k, i[2]}));
      return (value - recalled) * at(*in.rate, i, heads, 0);
    });
    state = states.emplace_back(graph.compute("update", state.shape, [&](const Indices& i) {
      return load(state, i) + at(in.key, i, heads, i[2]) * load(update, {i[0], i[1], i[3]});
    }));
    results.push_back(graph.compute(label, step_shape, [&](const Indices& i) {
      const Var k = fresh_var(depth);
      const Expr stored = load(state, {i[0], i[1] / (step_shape[1] / heads), k, i[2]});
      return reduce(Reducer::sum, {k}, at(in.query, i, step_shape[1], k) * stored) * in.scale;
    }));
  }
  if (length == 0) return {zeros(graph, in.value.type, with(in.value.shape, 1, step_shape[1])), {}};
  return {stack(graph, results, 2), states};
}

}  // namespace nt::ops
