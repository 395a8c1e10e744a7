#include "graph/ops/random.hpp"

#include <bit>
#include <numbers>

#include "graph/ops/counts.hpp"
#include "graph/ops/normalization.hpp"
#include "graph/ops/reduction.hpp"

namespace nt::ops {
namespace {

Expr word(uint32_t value) { return integer_constant(DType::u32, value); }
Expr exclusive(const Expr& a, const Expr& b) { return apply(Op::bit_xor, {a, b}); }
Expr shifted_down(const Expr& x, int bits) { return apply(Op::shift_right, {x, constant_like(x, bits)}); }

/// A permutation of 32 bits, in which each bit changes every other about half the time. The multipliers are those that
/// Chris Wellons's search found.
Expr mixed(Expr x) {
  x = exclusive(x, shifted_down(x, 16)) * word(0x7feb352d);
  x = exclusive(x, shifted_down(x, 15)) * word(0x846ca68b);
  return exclusive(x, shifted_down(x, 16));
}

/// Two words for each of `streams` series of numbers.
Tensor draw_keys(Graph& graph, const Seed& seed, int64_t streams) {
  const Tensor draw = call_routine(graph, Routine::draw, {}, {}, {{DType::i64, 2}})[0];
  return graph.compute("random_key", {streams, 2}, [&](const Indices& i) {
    const Expr source = seed ? index_value(std::bit_cast<uint32_t>(*seed)) : load(draw, {1});
    Expr key = cast(DType::u32, index_value(i[0] * 2 + i[1] + 1));
    for (const Expr& wide : {source, load(draw, {0})}) {
      key = mixed(mixed(key + cast(DType::u32, wide)) + cast(DType::u32, shifted_down(wide, 32)));
    }
    return key;
  });
}

Expr uniform_at(const Tensor& keys, int stream, const Index& position) {
  constexpr int float_bits = 24;
  const Expr first = mixed(cast(DType::u32, index_value(position)) + load(keys, {stream, 0}));
  const Expr bits = shifted_down(mixed(exclusive(first, load(keys, {stream, 1}))), 32 - float_bits);
  return cast(DType::f32, cast(DType::i32, bits)) * (1.0 / (1 << float_bits));
}

}  // namespace

Tensor random_uniform(Graph& graph, const Shape& shape, const Seed& seed) {
  const Tensor keys = draw_keys(graph, seed, 1);
  return graph.compute("random_uniform " + to_string(shape), shape,
                       [&](const Indices& i) { return uniform_at(keys, 0, ordinal(i, shape)); });
}

Tensor random_normal(Graph& graph, const Shape& shape, const Seed& seed) {
  const Tensor keys = draw_keys(graph, seed, 2);
  return graph.compute("random_normal " + to_string(shape), shape, [&](const Indices& i) {
    // Box and Muller's transform.
    const Expr radius = unary(Op::sqrt, unary(Op::log, 1 - uniform_at(keys, 0, ordinal(i, shape))) * -2);
    return radius * unary(Op::cos, uniform_at(keys, 1, ordinal(i, shape)) * (2 * std::numbers::pi));
  });
}

Tensor random_classes(Graph& graph, const Tensor& logits, int64_t count, const Seed& seed) {
  require_rank(logits, 2, "the logits");
  require(require_at_most(graph, 1, logits.shape[1]), "there is no class to draw");
  const Tensor totals =
      scan(graph, softmax(graph, convert(graph, logits, DType::f32), {1}), 1, Reducer::sum, false, false);
  const Tensor shares = random_uniform(graph, {logits.shape[0], count}, seed);
  return graph.compute("multinomial " + to_string(logits.shape), shares.shape, [&](const Indices& i) {
    const Var other = fresh_var(logits.shape[1]);
    const Expr point = load(shares, i) * load(totals, {i[0], logits.shape[1] - 1});
    const Expr passed =
        reduce(Reducer::sum, {other}, cast(DType::i64, apply(Op::le, {load(totals, {i[0], other}), point})));
    return minimum(passed, index_value(logits.shape[1] - 1));
  });
}

}  // namespace nt::ops
