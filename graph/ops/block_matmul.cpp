#include "graph/ops/block_matmul.hpp"

#include "graph/expr/narrow.hpp"
#include "graph/ops/scalar.hpp"

namespace nt::ops {
namespace {

/// The bytes that a dot product takes in one lane.
constexpr int64_t dot_bytes = 4;
/// With few rows, unpacking the weights is most of the work, so a scale is applied once to its block's sum. With more,
/// the registers that such a sum takes are worth more.
constexpr int64_t most_rows_scaled_by_block = 4;
constexpr double largest_step = 127;

class BlockProduct {
 public:
  BlockProduct(Graph& graph, const Tensor& x, const BlockWeights& weights)
      : graph_(graph),
        x_(x),
        weights_(weights),
        rows_(part(x.shape, 0, x.rank() - 1)),
        blocks_(weights.bytes.shape[1]),
        block_bytes_(weights.bytes.shape[2]),
        halves_(8 / weights.bits),
        block_(block_bytes_ * halves_) {}

  Tensor in_floats() {
    return result([&](const Indices& row, const Index& column) {
      const std::vector<Var> axes = fresh_vars({blocks_, block_});
      const Index block = axes[0], within = axes[1];
      const Expr value = element(joined(row, {block}), within), scale = load(weights_.scales, {column, block});
      const Expr steps =
          cast(DType::f32, stored(column, block, within / halves_, within % halves_)) - zero(column, block);
      if (size_of(rows_).least() > most_rows_scaled_by_block)
        return reduce(Reducer::sum, axes, value * (steps * scale));
      return reduce(Reducer::sum, {axes[0]}, reduce(Reducer::sum, {axes[1]}, value * steps) * scale);
    });
  }

  /// Σ (w - zero) × x over a block is Σ w × x - zero × Σ x, and the second sum serves all columns.
  Tensor in_integers() {
    const Tensor scales = per_block("block_scales " + to_string(x_.shape), [&](const Indices& at, const Var& k) {
      return reduce(Reducer::max, {k}, unary(Op::abs, element(at, k))) / largest_step;
    });
    const Tensor steps = graph_.compute("quantize", joined(scales.shape, {block_}), [&](const Indices& i) {
      const Indices at = part(i, 0, scales.rank());
      const Expr scale = load(scales, at);
      const Expr zero = constant_like(scale, 0);
      return quantised(DType::i8, select(equal(scale, 0), zero, element(at, i.back()) / scale), zero);
    });
    const Tensor sums = per_block("block_sums " + to_string(x_.shape), [&](const Indices& at, const Var& k) {
      return cast(DType::f32, reduce(Reducer::sum, {k}, cast(DType::i32, load(steps, joined(at, {k})))));
    });
    return result([&](const Indices& row, const Index& column) {
      const Var block = fresh_var(blocks_);
      const Indices at = joined(row, {block});
      const Expr total = cast(DType::f32, integer_sum(steps, at, column));
      const Expr centred = apply(Op::fma, {-zero(column, block), load(sums, at), total});
      return reduce(Reducer::sum, {block}, centred * (load(scales, at) * load(weights_.scales, {column, block})));
    });
  }

 private:
  Expr element(const Indices& block, const Index& within) const {
    return load(x_, with(block, x_.rank() - 1, block.back() * block_ + within));
  }

  Expr stored(const Index& column, const Index& block, const Index& byte, const Index& half) const {
    const Expr both_halves = load(weights_.bytes, {column, block, byte});
    return halves_ == 1 ? both_halves : nibble(both_halves, half);
  }

  Expr zero(const Index& column, const Index& block) const {
    return cast(DType::f32, broadcast_load(graph_, weights_.zeros, {column, block}));
  }

  /// A dot product pairs four neighbouring bytes of x with one half of each of four bytes of weights. So the weights
  /// are paired again: a byte holds two that lie four apart.
  Expr integer_sum(const Tensor& steps, const Indices& at, const Index& column) {
    const Tensor paired = graph_.compute("", weights_.bytes.shape, [&](const Indices& i) {
      if (halves_ == 1) return load(weights_.bytes, i);
      const Index low = i[2] / dot_bytes * 2 * dot_bytes + i[2] % dot_bytes, high = low + dot_bytes;
      return byte_of_nibbles(stored(i[0], i[1], low / 2, low % 2), stored(i[0], i[1], high / 2, high % 2));
    });
    const std::vector<Var> axes = fresh_vars({block_bytes_ / dot_bytes, halves_, dot_bytes});
    const Expr byte = load(paired, {column, at.back(), Index(axes[0]) * dot_bytes + axes[2]});
    const Expr step = load(steps, joined(at, {flatten(to_indices(axes), extents_of(axes))}));
    const Expr weight = halves_ == 1 ? byte : nibble(byte, axes[1]);
    return reduce(Reducer::sum, axes, cast(DType::i32, step) * cast(DType::i32, weight));
  }

  Tensor per_block(const std::string& label, const std::function<Expr(const Indices&, const Var&)>& value) {
    return graph_.compute(label, joined(rows_, {blocks_}),
                          [&](const Indices& at) { return value(at, fresh_var(block_)); });
  }

  Tensor result(const std::function<Expr(const Indices&, const Index&)>& value) {
    const int64_t columns = weights_.bytes.shape[0];
    const std::string label = fmt::format("matmul {} x {} in {}-bit blocks", to_string(x_.shape),
                                          to_string(Shape{x_.shape.back(), columns}), weights_.bits);
    return graph_.compute(label, joined(rows_, {columns}),
                          [&](const Indices& i) { return value(part(i, 0, std::ssize(rows_)), i.back()); });
  }

  Graph& graph_;
  const Tensor& x_;
  const BlockWeights& weights_;
  Shape rows_;
  int64_t blocks_, block_bytes_;
  int64_t halves_;  ///< The weights in a byte.
  int64_t block_;
};

}  // namespace

Tensor block_matmul(Graph& graph, const Tensor& x, const BlockWeights& weights, bool rounds_x) {
  BlockProduct product(graph, x, weights);
  return rounds_x && weights.bytes.shape[2] % dot_bytes == 0 ? product.in_integers() : product.in_floats();
}

}  // namespace nt::ops
