// Results that are easy to get slightly wrong, against values worked out from the operators' definitions.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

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
          run_graph(import_onnx_bytes(with_initializer(model, "x", x)), {})[0].reals()};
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
  // Near 4096 a float32 mean may be off by 2^-12. The last row has no finite results.
  const auto expect_near = [&](const std::string& nodes, double far_tolerance, const char* last) {
    const Graph graph = import_onnx_bytes(model_from_text(normalisation(x.shape(), length, nodes)));
    const Numbers y = run_graph(graph, {x})[0].reals(), right = interpret(graph, {x})[0].reals();
    for (int64_t i = 0; i < 3 * length; ++i) {
      ASSERT_NEAR(y[i], right[i], i < length ? far_tolerance : 1e-5 * std::abs(right[i])) << nodes << " at " << i;
    }
    EXPECT_TRUE(fmt::format("{}", y.back()).ends_with(last)) << nodes << " gives " << y.back();
  };
  expect_near("m = ReduceMean<axes = [1]>(x)  y = Sub(x, m)", 0x1p-11, "-inf");
  expect_near("y = LayerNormalization(x, ones)", 0x1p-8, "nan");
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

TEST(QuantizeLinear, DividesInThePrecisionOfItsScale) {
  // As a float16, 0.1 is 0.0999755859375. 0.25 and 0.449951171875 are then a little over 2.5 and 4.5 steps, but the
  // nearest float16 to each quotient is the tie, which goes to the even number.
  const auto text = [](const char* type, const char* attributes) {
    return fmt::format(
        "g ({0}[2] x) => (uint8[] y) {{ t = Constant<value_float = 0.0999755859375>()  s = CastLike(t, x)  "
        "y = QuantizeLinear{1}(x, s) }}",
        type, attributes);
  };
  const Numbers x{0.25, 0.449951171875};
  expect_exactly(text("float16", ""), reals(DType::f16, x), {2, 4});
  expect_exactly(text("float", "<precision = 10>"), reals(DType::f32, x), {2, 4});
  expect_exactly(text("float", "<precision = 16>"), reals(DType::f32, x), {2, 4});
  expect_exactly(text("float16", "<precision = 1>"), reals(DType::f16, x), {3, 5});
  expect_exactly(text("float", ""), reals(DType::f32, x), {3, 5});
}

TEST(Mod, OfFloatsHasTheSignOfTheDivisorEvenWhenZero) {
  const auto text = [](const char* divisor) {
    return fmt::format("g (float[4] x) => (float[] y) {{ d = Constant<value_float = {}>()  y = Mod(x, d) }}", divisor);
  };
  const Array x = reals(DType::f32, {-0.0, 4, -4, -0.5});
  expect_exactly(text("2.0"), x, {0, 0, 0, 1.5}, 28);
  expect_exactly(text("-2.0"), x, {-0.0, -0.0, -0.0, -0.5}, 28);
}

TEST(Resize, ToASizeTakesTheNearestPixelOfExactArithmetic) {
  for (const auto& [from, to] : {std::pair<int64_t, int64_t>{20, 6}, {26, 64}, {14, 46}, {7, 21}, {2, 82}, {49, 15}}) {
    Array x(DType::f32, {from});
    for (int64_t i = 0; i < from; ++i) x.set_integer(i, i);
    // Each coordinate is (slope × position + offset) / divisor.
    const std::map<std::string, std::array<int64_t, 3>> modes{{"half_pixel", {2 * from, from - to, 2 * to}},
                                                              {"half_pixel_symmetric", {2 * from, from - to, 2 * to}},
                                                              {"asymmetric", {from, 0, to}},
                                                              {"align_corners", {from - 1, 0, to - 1}}};
    for (const auto& [mode, line] : modes) {
      const auto [slope, offset, divisor] = line;
      const std::map<std::string, int64_t> roundings{
          {"floor", 0}, {"ceil", 2 * divisor - 1}, {"round_prefer_floor", divisor - 1}, {"round_prefer_ceil", divisor}};
      for (const auto& [rounding, lift] : roundings) {
        const std::string text = fmt::format(
            R"(g (float[{}] x) => (float[] y) {{ n = Constant<value_ints = [{}]>()
               y = Resize<coordinate_transformation_mode = "{}", nearest_mode = "{}">(x, , , n) }})",
            from, to, mode, rounding);
        Numbers right;
        for (int64_t i = 0; i < to; ++i) {
          right.push_back(
              x.real(std::clamp<int64_t>(floor_div(2 * (slope * i + offset) + lift, 2 * divisor), 0, from - 1)));
        }
        EXPECT_EQ(interpret(import_onnx_bytes(model_from_text(text, 19)), {x})[0].reals(), right) << text;
      }
    }
  }
}

TEST(Resize, KeepsAnExtentThatFloat32CannotHold) {
  const Graph graph = import_onnx_bytes(model_from_text(
      "g (float[16777219] x) => (float[] y) { n = Constant<value_ints = [16777217]>()  y = Resize(x, , , n) }"));
  EXPECT_EQ(graph.outputs()[0].tensor.shape, Shape{16777217});
}

}  // namespace
}  // namespace nt::testing
