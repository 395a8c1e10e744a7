// sin, cos and atan, as Taylor series after range reduction.
#include <array>
#include <cmath>
#include <numbers>

#include "opsched/math/terms.hpp"

namespace nt::math {
namespace {

/// 1 / 2π in digits of 26 bits: short enough for exact products, and as many as the largest float64 needs.
constexpr int digit_bits = 26;
constexpr std::array<int32_t, 44> inverse_turn{
    0x0a2f983, 0x1b93910, 0x1529fc2, 0x1d5f47d, 0x134ddc0, 0x36d8a56, 0x193c439, 0x0107f94, 0x163abde,
    0x2ef1586, 0x37246e3, 0x2909374, 0x2e00649, 0x0bba827, 0x11921cf, 0x3877ac7, 0x0b129a7, 0x0fba208,
    0x35f52eb, 0x2d1213a, 0x19c7026, 0x2d17df9, 0x013991d, 0x18e60d4, 0x339f49c, 0x2117e2e, 0x3df9283,
    0x2c7fe25, 0x3ffde05, 0x2603fbc, 0x2f118b5, 0x2829b47, 0x36d367e, 0x33c9f2c, 0x09b74f4, 0x18fd9a7,
    0x25fea2d, 0x1d49eeb, 0x07ebe5f, 0x05ecf41, 0x339f78a, 0x14a4ba9, 0x2bfb5fb, 0x047e357};

/// The fraction of x / 2π in float64, for a float32. A large x makes whole turns with the first digits, which are
/// skipped. Its products with the next two are exact, and the rest are small enough to be rounded.
Wide float32_fraction(const Expr& x) {
  constexpr int mantissa_bits = 23, most_skipped = 4;
  const auto digit = [](int i) { return std::ldexp(inverse_turn[i], -digit_bits * (i + 1)); };
  const Expr wide = cast(DType::f64, x);
  const auto times = [&](const auto& factor_after) {
    Expr factor = constant_like(wide, factor_after(most_skipped));
    for (int skipped = most_skipped; skipped-- > 0;) {
      factor = select(below(abs(wide), std::ldexp(1.0, mantissa_bits + digit_bits * (skipped + 1))),
                      factor_after(skipped), factor);
    }
    return wide * factor;
  };
  const Expr first = times(digit), second = times([&](int i) { return digit(i + 1); });
  const Expr rest = times([&](int i) { return digit(i + 2) + (digit(i + 3) + digit(i + 4)); });
  const Wide sum = exact_sum(first - round(first), second - round(second));
  const Wide all = exact_sum(sum.high, rest);
  return {all.high, all.low + sum.low};
}

/// x / 2π without its whole turns, for any float64.
Wide float64_fraction(const Expr& x) {
  const Expr head = bitcast(DType::f64, bits_of(x) & -(int64_t{1} << digit_bits));
  const std::array parts{head, x - head};
  Wide sum{real_constant(DType::f64, 0), real_constant(DType::f64, 0)};
  for (int i = 0; i < inverse_turn.size(); ++i) {
    // The last digits would underflow, so x takes a share of their scale.
    const int share = i < 20 ? 0 : 512;
    const double digit = std::ldexp(inverse_turn[i], share - digit_bits * (i + 1));
    for (const Expr& part : parts) {
      const Expr product = (share == 0 ? part : part * std::ldexp(1.0, -share)) * digit;
      const Wide next = exact_sum(sum.high, product - round(product));
      sum = {next.high - round(next.high), sum.low + next.low};
    }
  }
  return sum;
}

/// sin(x + quarters × π/2).
Expr shifted_sine(const Expr& x, int quarters) {
  const Wide turn = x.type() == DType::f32 ? float32_fraction(x) : float64_fraction(x);
  const Expr nearest = round(turn.high * 4);
  const Expr r = cast(x.type(), (fma(nearest, -0.25, turn.high) + turn.low) * (2 * std::numbers::pi));
  std::vector<double> sine{1};
  std::vector<double> cosine{1};
  for (int n = 2; n <= (x.type() == DType::f32 ? 10 : 16); n += 2) {
    cosine.push_back(-sine.back() / n);
    sine.push_back(cosine.back() / (n + 1));
  }
  const Expr shifted = cast(x.type(), nearest) + quarters;
  const Expr quadrant = fma(apply(Op::floor, {shifted * 0.25}), -4, shifted);
  const Expr value =
      select(equals(quadrant, 1) | equals(quadrant, 3), polynomial(r * r, cosine), r * polynomial(r * r, sine));
  return select(above(quadrant, 1), -value, value);
}

}  // namespace

Expr sin(const Expr& x) { return select(below(abs(x), 0x1p-27), x, shifted_sine(x, 0)); }

Expr cos(const Expr& x) { return shifted_sine(x, 1); }

Expr atan(const Expr& x) {
  // The angle is measured from the nearest of 0, π/4 and π/2, which leaves a tangent of at most tan π/8.
  const Expr a = abs(x);
  const Expr steep = above(a, std::numbers::sqrt2 + 1);
  const Expr shallow = below(a, std::numbers::sqrt2 - 1);
  const Expr t = select(steep, -1, select(shallow, a, a - 1)) / select(steep, a, select(shallow, 1, a + 1));
  const Expr origin = select(steep, std::numbers::pi / 2, select(shallow, 0, constant_like(x, std::numbers::pi / 4)));
  std::vector<double> series;
  for (int n = 0; n < (x.type() == DType::f32 ? 9 : 21); ++n) series.push_back((n % 2 == 0 ? 1.0 : -1.0) / (2 * n + 1));
  return times_sign(fma(t, polynomial(t * t, series), origin), x);
}

}  // namespace nt::math
