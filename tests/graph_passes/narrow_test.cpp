// What the passes make of quantised and half-precision graphs. Their results are checked in opsched_schedules.
#include "graph/expr/narrow.hpp"

#include <gtest/gtest.h>

#include "graph/ops/convolution.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/pooling.hpp"
#include "graph/ops/quantization.hpp"
#include "graph/task/types.hpp"
#include "tests/opsched_schedules/narrow_graph.hpp"
#include "tests/support/verified.hpp"

namespace nt::testing {
namespace {

class NarrowPasses : public ::testing::Test {
 protected:
  using Types = std::vector<std::string>;

  ops::Quantization steps_of(double scale, DType type, int64_t zero) {
    return {graph_.constant(Array::of_reals(DType::f32, {}, {scale})),
            graph_.constant(Array::of_integers(type, {}, {zero}))};
  }

  Tensor through(const Tensor& x, const ops::Quantization& how) {
    return ops::dequantize(graph_, ops::quantize(graph_, x, how, DType::f32), how);
  }

  Tensor weights(const Shape& shape) {
    return ops::dequantize(graph_, graph_.constant(Array(DType::i8, shape)), steps_of(0.01, DType::i8, 0));
  }

  Tensor convolve(const Tensor& x) {
    ops::Window window = ops::Window::of({3, 3});
    window.pad_same(x.shape, true);
    return ops::conv(graph_, x, weights({8, x.shape[1], 3, 3}), window);
  }

  /// Of each call, in order.
  Types types_for(const Tensor& result, const TargetFacts& target = {}) {
    Graph graph = graph_;
    graph.output("y", result);
    parts_ = verified_partition(graph, target);
    Types types;
    for (const Call& call : parts_.calls) types.push_back(describe_types(parts_.kernels[call.kernel].task));
    return types;
  }

  int64_t constant_bytes() const {
    int64_t bytes = 0;
    for (const WeightedTask& entry : parts_.kernels) {
      for (const auto& [tensor, constant, holds_sizes] : entry.task.inputs) {
        bytes += constant ? element_count(tensor.shape) * byte_size(tensor.type) : 0;
      }
    }
    return bytes;
  }

  Graph graph_;
  Partition parts_;
};

TEST_F(NarrowPasses, AResidualBlockStaysInBytesOfTheSignThatTheDeviceTakes) {
  const ops::Quantization how = steps_of(0.03, DType::i8, -7);
  Tensor x = through(graph_.input("x", DType::f32, {1, 8, 9, 9}), how);
  x = through(ops::max_pool(graph_, through(convolve(x), how), ops::Window::of({2, 2})), how);
  const Tensor sum = ops::binary(graph_, Op::add, through(convolve(x), steps_of(0.07, DType::i8, 3)), x);
  const Tensor result = through(sum, steps_of(0.09, DType::i8, -128));
  EXPECT_EQ(types_for(result), (Types{"f32>u8", "u8*s8>u8", "u8", "u8*s8>f32"}));
  EXPECT_EQ(types_for(result, {.activation_bytes = DType::i8}), (Types{"f32>s8", "s8*s8>s8", "s8", "s8*s8>f32"}));
}

TEST_F(NarrowPasses, TheZeroPointBecomesTheLoadsOwnPadding) {
  const Tensor wide = ops::convert(graph_, graph_.input("x", DType::u8, {1, 8, 9, 9}), DType::i32);
  const Tensor x = ops::map(graph_, "", wide, [](const Expr& v) { return v - constant_like(v, 130); });
  ops::Window window = ops::Window::of({3, 3});
  window.pad_same(x.shape, true);
  types_for(
      ops::conv(graph_, x, ops::convert(graph_, graph_.constant(Array(DType::i8, {8, 8, 3, 3})), DType::i32), window));
  const Stage& stage = parts_.kernels[0].task.stages[0];
  const Expr data = find_contraction(stage.axes, stage.body)->operands[0]->args[0];
  ASSERT_EQ(data->op, Op::load);
  EXPECT_EQ(data->args[0]->integer, 130);
}

TEST_F(NarrowPasses, AReshapeBetweenEqualQuantisationsCostsNothing) {
  const ops::Quantization how = steps_of(0.03, DType::u8, 131);
  const Tensor x = ops::dequantize(graph_, graph_.input("x", DType::u8, {4, 8, 8}), how);
  const Tensor rows = through(ops::reshape(graph_, x, {4, 64}), how);
  EXPECT_EQ(types_for(ops::matmul(graph_, rows, weights({64, 16}))), Types{"u8*s8>f32"});
}

TEST_F(NarrowPasses, LargeWeightsOfFloatDataStayNarrow) {
  const Tensor x = graph_.input("x", DType::f32, {4, 128});
  EXPECT_EQ(types_for(ops::linear(graph_, x, weights({64, 128}))), Types{"f32*s8>f32"});
  EXPECT_EQ(constant_bytes(), 64 * 128);

  // A scale after the product must not be folded into them.
  const Tensor half = ops::convert(graph_, graph_.constant(Array(DType::f16, {64, 128})), DType::f32);
  const Tensor scales = graph_.constant(Array(DType::f32, {64}));
  EXPECT_EQ(types_for(ops::binary(graph_, Op::mul, ops::linear(graph_, x, half), scales)), Types{"f32*f16>f32"});
  EXPECT_EQ(constant_bytes(), 2 * 64 * 128 + 4 * 64);
}

TEST_F(NarrowPasses, ConcatenatedHalfPrecisionWeightsStayNarrow) {
  const Tensor half = ops::convert(graph_, graph_.constant(Array(DType::f16, {128, 32})), DType::f32);
  const Tensor joined = ops::concat(graph_, {half, half, half}, 1);
  EXPECT_EQ(types_for(ops::matmul(graph_, graph_.input("x", DType::f32, {4, 128}), joined)), Types{"f32*f16>f32"});
}

TEST_F(NarrowPasses, PoolingAndScalingLeaveAProductInIntegers) {
  const Tensor x = ops::dequantize(graph_, graph_.input("x", DType::u8, {1, 8, 9, 9}), steps_of(0.03, DType::u8, 5));
  const Tensor pooled = ops::max_pool(graph_, x, ops::Window::of({2, 2}));
  const auto scale = [](const Expr& v) { return constant_like(v, 3) * v / constant_like(v, 8); };
  EXPECT_EQ(types_for(convolve(ops::map(graph_, "scale", pooled, scale))).back(), "u8*s8>f32");
}

TEST_F(NarrowPasses, AMaskStillHidesAnInfiniteScale) {
  const Tensor x = graph_.input("x", DType::u8, {2, 8}), scales = graph_.input("scales", DType::f32, {2});
  const Tensor masked = graph_.compute("where", x.shape, [&](const Indices& i) {
    const Expr scale = load(scales, {i[0]});
    return select(apply(Op::lt, {scale, constant_like(scale, 9)}), cast(DType::f32, load(x, i)) * scale,
                  constant_like(scale, 0));
  });
  types_for(ops::matmul(graph_, masked, weights({8, 3})));
  const std::vector inputs{Array(DType::u8, {2, 8}), Array::of_reals(DType::f32, {2}, {1, INFINITY})};
  EXPECT_EQ(interpret_calls(parts_, inputs).back().result.reals(), std::vector<double>(6, 0));
}

TEST_F(NarrowPasses, ArithmeticThatOnlyLooksLikeRequantisingKeepsItsDivision) {
  const auto keeps_division = [&](DType type, const ops::UnaryFunction& steps) {
    const Tensor x = graph_.input(std::string(to_string(type)), type, {16});
    types_for(ops::map(graph_, "round", x, [&](const Expr& v) {
      return quantised(DType::u8, steps(cast(DType::f32, v)) / real_constant(DType::f32, 6),
                       real_constant(DType::f32, 100));
    }));
    return !find_all(parts_.kernels[0].task.stages[0].body, Op::div).empty();
  };
  const auto scaled = [](const Expr& v) { return v * constant_like(v, 0.1); };
  EXPECT_TRUE(keeps_division(DType::u8, [](const Expr& v) { return v - constant_like(v, 100); }));
  EXPECT_TRUE(keeps_division(DType::i32, scaled));
  EXPECT_FALSE(keeps_division(DType::i8, scaled));
}

TEST_F(NarrowPasses, FourBitWeightsStayFourBits) {
  const Tensor bytes = graph_.constant(Array(DType::u8, {128 * 64 / 2}));
  const Tensor stored = graph_.compute("", {128, 64}, [&](const Indices& i) {
    const Index position = flatten(i, {128, 64});
    return nibble(load(bytes, {position / 2}), position % 2);
  });
  const Tensor real = ops::dequantize(graph_, stored, steps_of(0.1, DType::u8, 8));
  EXPECT_EQ(types_for(ops::matmul(graph_, graph_.input("x", DType::f32, {1, 128}), real)), Types{"f32*u4>f32"});
  EXPECT_EQ(constant_bytes(), 128 * 64 / 2);
}

TEST_F(NarrowPasses, ProductsAreRoundedToBFloat16OnlyOnRequest) {
  const Tensor x = graph_.input("x", DType::f32, {4, 128});
  const Tensor product = ops::matmul(graph_, x, graph_.constant(Array(DType::f32, {128, 64})));
  EXPECT_EQ(types_for(product), Types{"f32"});
  EXPECT_EQ(types_for(product, {.rounds_to_bfloat16 = true}), Types{"bf16*bf16>f32"});
}

TEST_F(NarrowPasses, RowsThatAreLookedUpKeepTheirLayout) {
  const Tensor table = graph_.constant(Array(DType::f32, {100, 48}));
  const Tensor rows = ops::gather(graph_, table, graph_.input("ids", DType::i64, {1, 20}), 0);
  const Tensor product = ops::matmul(graph_, rows, graph_.constant(Array(DType::f32, {48, 48})));
  types_for(ops::binary(graph_, Op::add, product, rows));
  EXPECT_EQ(parts_.kernels[parts_.calls[0].kernel].task.stages[0].tensor.shape, (Shape{1, 20, 48}));
}

}  // namespace
}  // namespace nt::testing
