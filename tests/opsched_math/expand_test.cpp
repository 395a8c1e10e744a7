// The accuracy of the maths functions and half casts, as they are compiled.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "tests/support/compiled.hpp"

namespace nt {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The parameter is the target.
class Expansion : public ::testing::TestWithParam<const char*> {};

#ifdef __x86_64__
INSTANTIATE_TEST_SUITE_P(WithoutFma, Expansion, ::testing::Values("cpu:x86-64-v2"));
#endif
INSTANTIATE_TEST_SUITE_P(Host, Expansion, ::testing::Values("cpu"));

Array run_expanded(const std::vector<Array>& inputs, const std::function<Expr(std::vector<Expr>)>& function) {
  Graph graph;
  std::vector<Tensor> tensors;
  for (const Array& input : inputs) {
    tensors.push_back(graph.input("x" + std::to_string(tensors.size()), input.type(), input.shape()));
  }
  graph.output("y", graph.compute("function", inputs[0].shape(), [&](const Indices& i) {
    std::vector<Expr> args;
    for (const Tensor& tensor : tensors) args.push_back(load(tensor, i));
    return function(args);
  }));
  return testing::run_compiled(graph, inputs, Expansion::GetParam())[0];
}

const std::vector<double> special{
    0,        -0.0, 1,    -1,  2,    -2,    3,    -3,       0.5,       -0.5,         2.5,
    1e9,      -1e9, 88.7, 89., -200, 1e-40, 3e38, infinity, -infinity, std::nan(""), 0x1.fffffffffffffp1023,
    0x1p-1074};

/// The special values, then values of every exponent, then ordinary ones.
std::vector<double> samples(DType type, int seed) {
  std::mt19937_64 random(seed);
  std::uniform_real_distribution<double> unit(-1, 1);
  std::vector<double> values = special;
  for (int i = 0; i < 1500; ++i) {
    values.push_back(std::ldexp(unit(random), static_cast<int>(unit(random) * (type == DType::f32 ? 128 : 1024))));
    for (const double spread : {1., 6., 90.}) values.push_back(unit(random) * spread);
  }
  return values;
}

void expect_close(Op op, const std::vector<Array>& inputs, double ulps,
                  const std::function<double(double, double)>& reference) {
  const bool single = inputs[0].type() == DType::f32;
  const Array result = run_expanded(inputs, [&](std::vector<Expr> args) { return nt::apply(op, std::move(args)); });
  for (int64_t i = 0; i < result.size(); ++i) {
    const double x = inputs[0].real(i);
    const double y = inputs.back().real(i);
    const double exact = reference(x, y);
    const double wanted = single ? static_cast<float>(exact) : exact;
    const double got = result.real(i);
    const double step = std::ldexp(1.0, std::max(std::ilogb(wanted), single ? -126 : -1022) - (single ? 23 : 52));
    bool right = std::abs(got - wanted) <= ulps * step;
    if (!std::isfinite(wanted) || wanted == 0) right = got == wanted && std::signbit(got) == std::signbit(wanted);
    if (std::isnan(wanted)) right = std::isnan(got);
    ASSERT_TRUE(right) << to_string(op) << "(" << x << ", " << y << ") in " << to_string(result.type()) << " is " << got
                       << ", not " << wanted << " (" << (got - wanted) / step << " ulp)";
  }
}

void expect_close(Op op, double (*reference)(double), double ulps_32, double ulps_64) {
  for (const DType type : {DType::f32, DType::f64}) {
    const std::vector<double> x = samples(type, 1);
    expect_close(op, {Array::of_reals(type, {std::ssize(x)}, x)}, type == DType::f32 ? ulps_32 : ulps_64,
                 [&](double a, double) { return reference(a); });
  }
}

void expect_close(Op op, double (*reference)(double, double), double ulps_32, double ulps_64) {
  for (const DType type : {DType::f32, DType::f64}) {
    std::vector<double> x = samples(type, 1);
    std::vector<double> y = samples(type, 2);
    for (const double a : special) {
      x.insert(x.end(), special.size(), a);
      y.insert(y.end(), special.begin(), special.end());
    }
    expect_close(op, {Array::of_reals(type, {std::ssize(x)}, x), Array::of_reals(type, {std::ssize(y)}, y)},
                 type == DType::f32 ? ulps_32 : ulps_64, reference);
  }
}

TEST_P(Expansion, ExpIsAccurate) { expect_close(Op::exp, ::exp, 1, 1); }
TEST_P(Expansion, ExpIsAccurateAmongTheDenormals) {
  std::vector<double> x;
  for (int step = 0; step < 2000; ++step) x.push_back(-86 - step / 100.0);
  expect_close(Op::exp, {Array::of_reals(DType::f32, {std::ssize(x)}, x)}, 1,
               [](double a, double) { return std::exp(a); });
}
TEST_P(Expansion, LogIsAccurate) { expect_close(Op::log, ::log, 2, 1); }
TEST_P(Expansion, ErfIsAccurate) { expect_close(Op::erf, ::erf, 3, 16); }
TEST_P(Expansion, TanhIsAccurate) { expect_close(Op::tanh, ::tanh, 2, 4); }
TEST_P(Expansion, OnePlusErfOrTanhIsAccurateAndVanishesFarBelowZero) {
  const std::vector<double> values = samples(DType::f32, 1);
  const Array x = Array::of_reals(DType::f32, {std::ssize(values)}, values);
  for (const Op op : {Op::erf, Op::tanh}) {
    const Array sum =
        run_expanded({x}, [&](std::vector<Expr> args) { return nt::apply(op, args) + constant_like(args[0], 1); });
    for (int64_t i = 0; i < x.size(); ++i) {
      const double at = x.real(i), wanted = 1 + (op == Op::erf ? std::erf(at) : std::tanh(at));
      if (std::isnan(at)) {
        ASSERT_TRUE(std::isnan(sum.real(i)));
      } else {
        // GELU multiplies it by x, so the error has to fall as x grows.
        ASSERT_NEAR(sum.real(i), wanted, at < -50 ? 0 : 3e-7 / std::max(1.0, -at)) << to_string(op) << " at " << at;
      }
    }
  }
}
TEST_P(Expansion, OnePlusExpIsAsAccurateAsItsArgumentAllows) {
  const std::vector<double> values = samples(DType::f32, 1);
  const Array x = Array::of_reals(DType::f32, {std::ssize(values)}, values);
  for (const double sign : {1, -1}) {
    const Array sum = run_expanded({x}, [&](std::vector<Expr> args) {
      return nt::apply(Op::exp, {sign > 0 ? args[0] : -args[0]}) + constant_like(args[0], 1);
    });
    for (int64_t i = 0; i < x.size(); ++i) {
      const double at = sign * x.real(i), wanted = static_cast<float>(1 + std::exp(at));
      if (std::isfinite(wanted)) {
        // Half a step of the argument moves the result by up to 6e-8 × the argument.
        ASSERT_NEAR(sum.real(i) / wanted, 1, 3e-7 + 6e-8 * std::max(at, 0.0)) << at;
      } else {
        ASSERT_TRUE(std::isnan(at) ? std::isnan(sum.real(i)) : sum.real(i) == wanted) << at;
      }
    }
  }
}
TEST_P(Expansion, SinIsAccurateForAnyArgument) { expect_close(Op::sin, ::sin, 2, 3); }
TEST_P(Expansion, CosIsAccurateForAnyArgument) { expect_close(Op::cos, ::cos, 2, 3); }
TEST_P(Expansion, AtanIsAccurate) { expect_close(Op::atan, ::atan, 3, 3); }
TEST_P(Expansion, PowFollowsC) { expect_close(Op::pow, ::pow, 1, 8); }
TEST_P(Expansion, RemainderIsExact) { expect_close(Op::rem, ::fmod, 0, 0); }

TEST_P(Expansion, HalfCastsMatchTheHostForEveryValueAndEveryTie) {
  for (const DType type : {DType::f16, DType::bf16}) {
    Array halves(type, {65536});
    std::vector<double> singles;
    for (int i = 0; i < 65536; ++i) {
      const auto bits = static_cast<uint16_t>(i);
      std::memcpy(halves.mutable_data() + 2 * i, &bits, 2);
      const double value = from_half_bits(type, bits);
      const auto tie = static_cast<float>((value + from_half_bits(type, bits + 1)) / 2);
      singles.insert(singles.end(), {value, tie, std::nextafter(tie, 0.F), std::nextafter(tie, 2 * tie), value * 1.5});
    }
    const auto same = [](double a, double b) {
      return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
    };
    const Array wide = run_expanded({halves}, [](auto args) { return cast(DType::f32, args[0]); });
    for (int i = 0; i < 65536; ++i) ASSERT_PRED2(same, wide.real(i), halves.real(i));
    const Array narrow = run_expanded({Array::of_reals(DType::f32, {std::ssize(singles)}, singles)},
                                      [&](auto args) { return cast(type, args[0]); });
    for (int64_t i = 0; i < narrow.size(); ++i) {
      ASSERT_PRED2(same, narrow.real(i), from_half_bits(type, to_half_bits(type, static_cast<float>(singles[i]))));
    }
  }
}

}  // namespace
}  // namespace nt
