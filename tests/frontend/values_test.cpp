// Results that are easy to get slightly wrong, against values worked out from the operators' definitions.
#include <fmt/format.h>
#include <gtest/gtest.h>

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

}  // namespace
}  // namespace nt::testing
