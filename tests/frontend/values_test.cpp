// Results that are easy to get slightly wrong, against values worked out from the operators' definitions.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/frontend/harness.hpp"

namespace nt::testing {
namespace {

using Numbers = std::vector<double>;

constexpr double endless = std::numeric_limits<double>::infinity();

/// The first output of a graph whose one input is x: compiled, interpreted, and folded with x as a constant.
std::vector<Numbers> every_way(const std::string& text, const Array& x, int opset = 23) {
  const std::string model = model_from_text(text, opset);
  const Graph graph = import_onnx_bytes(model);
  return {run_graph(graph, {x})[0].reals(), interpret(graph, {x})[0].reals(),
          run_graph(import_onnx_bytes(model, {.constants = {{"x", x}}}), {})[0].reals()};
}

void expect_exactly(const std::string& text, const Array& x, const Numbers& right, int opset = 23) {
  for (const Numbers& result : every_way(text, x, opset)) {
    // As text, which tells the two zeros apart.
    EXPECT_EQ(fmt::format("{}", fmt::join(result, " ")), fmt::format("{}", fmt::join(right, " "))) << text;
  }
}

Array reals(DType type, const Numbers& values) { return Array::of_reals(type, {std::ssize(values)}, values); }

TEST(Cast, RoundsOnceWhereFloat32WouldMakeATie) {
  const auto cast_text = [](const char* from, int count, int to) {
    return fmt::format("g ({}[{}] x) => (double[] y) {{ h = Cast<to = {}>(x)  y = Cast<to = 11>(h) }}", from, count,
                       to);
  };
  constexpr int float32 = 1, float16 = 10, bfloat16 = 16;
  constexpr double nudge = 0x1p-30;
  expect_exactly(
      cast_text("double", 8, float16),
      reals(DType::f64, {2049 + nudge, 2049, -2051 + nudge, 2051, 65520 - nudge, 0x1p-25 + 0x1p-60, 1e300, -1e-300}),
      {2050, 2048, -2050, 2052, 65504, 0x1p-24, endless, -0.0});
  expect_exactly(cast_text("double", 4, bfloat16), reals(DType::f64, {257 + nudge, 257, -259 + nudge, 1e300}),
                 {258, 256, -258, endless});
  expect_exactly(cast_text("double", 1, float16), reals(DType::f64, {2049 + nudge}), {2050});
  expect_exactly(cast_text("int32", 4, bfloat16),
                 Array::of_integers(DType::i32, {4}, {(257 << 20) + 1, 257 << 20, 1 - (259 << 20), INT32_MAX}),
                 {258 << 20, 256 << 20, -(258 << 20), 0x1p31});
  constexpr int64_t large = int64_t{1} << 60;
  const Array wide =
      Array::of_integers(DType::i64, {3}, {large + (large >> 8) + 1, -large - (large >> 24) - 1, INT64_MIN});
  expect_exactly(cast_text("int64", 3, bfloat16), wide, {0x1p60 + 0x1p53, -0x1p60, -0x1p63});
  expect_exactly(cast_text("int64", 3, float32), wide, {0x1p60 + 0x1p52, -0x1p60 - 0x1p37, -0x1p63});
}

TEST(Pow, AConstantExponentIsRightAtZerosAndInfinities) {
  const Array x = reals(DType::f32, {-0.0, 0, -endless, endless, 4});
  for (const double exponent : {-3., -2., -1., -0.5, 0., 1., 1.5, 2., 3., 9.}) {
    Numbers right;
    for (const double base : x.reals()) right.push_back(std::pow(base, exponent));
    expect_exactly(
        fmt::format("g (float[5] x) => (float[] y) {{ p = Constant<value_float = {:.1f}>()  y = Pow(x, p) }}",
                    exponent),
        x, right);
  }
}

/// `nodes` makes y from x of this shape, with `ones` and `zeros` of the given length.
std::string normalisation(const Shape& shape, int64_t length, const std::string& nodes,
                          const std::string& more_outputs = "") {
  return fmt::format(
      "g (float[{}] x) => (float[] y{}) {{ n = Constant<value_ints = [{}]>()  zeros = ConstantOfShape(n)  "
      "ones = Exp(zeros)  {} }}",
      fmt::join(shape, ", "), more_outputs, length, nodes);
}

const std::string spelled_out =
    "m = ReduceMean<axes = [-1]>(x)  d = Sub(x, m)  s = Mul(d, d)  v = ReduceMean<axes = [-1]>(s)  "
    "e = Constant<value_float = 0.00001>()  w = Add(v, e)  r = Sqrt(w)  y = Div(d, r)";

TEST(Normalisation, OfEqualValuesIsZero) {
  const auto expect_zeros = [](const Shape& shape, int64_t length, const std::string& nodes, int opset = 21,
                               const std::string& more_outputs = "") {
    const Graph graph = import_onnx_bytes(model_from_text(normalisation(shape, length, nodes, more_outputs), opset));
    const Array x = Array::of_reals(DType::f32, shape, Numbers(element_count(shape), 1234.567));
    const Numbers y = run_graph(graph, {x})[0].reals();
    EXPECT_EQ(std::ranges::count(y, 0.0), x.size()) << nodes << " gives " << y[0];
  };
  expect_zeros({5, 768}, 768, "y = LayerNormalization(x, ones)");
  expect_zeros({1, 20011}, 20011, "y = LayerNormalization(x, ones)");
  expect_zeros({5, 768}, 768, "y, m, i = LayerNormalization(x, ones)", 21, ", float[] m, float[] i");
  expect_zeros({2, 6, 23, 29}, 6, "y = InstanceNormalization(x, ones, zeros)");
  expect_zeros({2, 6, 23, 29}, 6, "y = GroupNormalization<num_groups = 2>(x, ones, zeros)");
  expect_zeros({2, 6, 23, 29}, 6, "y = MeanVarianceNormalization(x)");
  expect_zeros({2, 6, 23, 29}, 6, "y, a, b = BatchNormalization<training_mode = 1>(x, ones, zeros, zeros, ones)");
  expect_zeros({5, 768}, 1, spelled_out, 17);
  expect_zeros({5, 768}, 1, spelled_out, 17, ", float[] d");
  expect_zeros({1, 200, 5, 7}, 1, "m = ReduceMean<axes = [1]>(x)  y = Sub(x, m)", 17);
}

TEST(Normalisation, IsAccurateFarFromZeroAndBesideAnOutlier) {
  constexpr int64_t length = 3000;
  Array x(DType::f32, {4, length});
  for (int64_t i = 0; i < x.size(); ++i) x.set_real(i, (i < length ? 4096 : 0) + std::sin(i) / 4);
  x.set_real(length, 1e6);
  x.set_real(2 * length + length / 2, -1e6);
  x.set_real(3 * length, endless);
  // The mean that a float32 can hold is up to 2^-12 from 4096 plus a fraction.
  const auto expect_near = [&](const std::string& nodes, double far_tolerance) {
    const Graph graph = import_onnx_bytes(model_from_text(normalisation(x.shape(), length, nodes)));
    const Numbers y = run_graph(graph, {x})[0].reals(), right = interpret(graph, {x})[0].reals();
    for (int64_t i = 0; i < 3 * length; ++i) {
      ASSERT_NEAR(y[i], right[i], i < length ? far_tolerance : 1e-5 * std::abs(right[i])) << nodes << " at " << i;
    }
    return y.back();
  };
  EXPECT_EQ(expect_near("m = ReduceMean<axes = [1]>(x)  y = Sub(x, m)", 0x1p-11), -endless);
  EXPECT_TRUE(std::isnan(expect_near("y = LayerNormalization(x, ones)", 0x1p-8)));
}

TEST(Normalisation, ByTheRootMeanSquareOfEqualValuesIsOne) {
  const Array x = Array::of_reals(DType::f32, {2, 768}, Numbers(1536, 1234.567));
  for (const Numbers& y : every_way(normalisation(x.shape(), 768, "y = RMSNormalization(x, ones)"), x)) {
    for (const double value : y) ASSERT_NEAR(value, 1, 1e-5);
  }
}

TEST(Exp, KeepsDenormalResultsForALogarithmToUndo) {
  const Array x = reals(DType::f32, {0, -88, -92});
  for (const char* op : {"Exp", "Softmax"}) {
    for (const Numbers& y :
         every_way(fmt::format("g (float[3] x) => (float[] y) {{ e = {}(x)  y = Log(e) }}", op), x)) {
      for (int64_t i = 0; i < x.size(); ++i) EXPECT_NEAR(y[i], x.real(i), 1e-4) << op;
    }
  }
}

}  // namespace
}  // namespace nt::testing
