// exp, log, and the functions built on them. The float32 polynomials are minimax fits over the stated ranges; the
// float64 ones are Taylor series.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "opsched/math/terms.hpp"

namespace nt::math {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// ln 2 in two parts. The first is short, so its product with any exponent is exact.
constexpr double ln2_high_32 = 0x1.62e4p-1;
constexpr double ln2_low_32 = std::numbers::ln2 - ln2_high_32;
constexpr double ln2_high_64 = 0x1.62e42feep-1;
constexpr double ln2_low_64 = 0x1.a39ef35793c76p-33;

/// Just beyond where e^x overflows float32, and where exp_in_range gives zero: below 2^-125.5, or about 1.7e-38.
constexpr double least_exponent = -87.3, most_exponent = 88.8;
/// Where x / ln 2 rounds to -252, far below the least denormal float32.
constexpr double vanishing_exponent = -174.7;

bool is_single(const Expr& x) { return x.type() == DType::f32; }

/// 2^(n + shift) for a whole n. Adding 2^mantissa leaves the biased exponent in the low bits, with no conversion.
Expr power_of_two(const Expr& n, int shift) {
  if (is_single(n)) return bitcast(DType::f32, bits_of(n + (0x1p23 + 127 + shift)) << 23);
  return bitcast(DType::f64, bits_of(n + (0x1p52 + 1023 + shift)) << 52);
}

/// e^x / 2^(n-1) in float32, where n is x / ln 2 rounded.
Expr exp_fraction(const Expr& x, const Expr& n) {
  const Expr r = fma(n, -ln2_low_32, fma(n, -ln2_high_32, x));
  return polynomial(r, {2, 2, 0.999999868, 0.333330402, 0.0833367884, 0.01673756098, 0.00276289322});
}

/// For x from the least exponent to the most. As 2e^r × 2^(n-1), the top of the range overflows by itself and the
/// bottom has a zero scale, so there is no select and no denormal.
Expr exp_in_range(const Expr& x) {
  const Expr n = round(x * std::numbers::log2e);
  return exp_fraction(x, n) * power_of_two(n, -1);
}

/// `factor` × 2^f for f in [-½, ½], within 2 parts in 10^7.
Expr short_power_of_two(const Expr& f, double factor) {
  std::vector<double> coefficients{1, 0.693146978, 0.24022242, 0.0555073375, 0.00967151667, 0.00132647387};
  for (double& coefficient : coefficients) coefficient *= factor;
  return polynomial(f, coefficients);
}

/// 1 + e^(gain × x), for a gain that is a power of two or its negative.
Expr one_plus_exp_of(const Expr& x, double gain) {
  // Adding this rounds to a whole n, and leaves the biased exponent of 2^(n-1) in the low bits.
  constexpr double rounder = 0x1.8p23 + 126;
  const auto [low, high] = std::minmax({least_exponent / gain, most_exponent / gain});
  const Expr inside = at_most(at_least(x, low), high);
  const Expr rounded = fma(inside, gain * std::numbers::log2e, constant_like(x, rounder));
  const Expr fraction = fma(inside, gain * std::numbers::log2e, rounder - rounded);
  return fma(short_power_of_two(fraction, 2), bitcast(DType::f32, bits_of(rounded) << 23), constant_like(x, 1));
}

/// 1/1!, 1/2!, ...: the series of (e^x - 1) / x.
std::vector<double> inverse_factorials(int count) {
  std::vector<double> terms{1};
  for (int i = 2; i <= count; ++i) terms.push_back(terms.back() / i);
  return terms;
}

Expr exp_wide(const Wide& x) {
  const Expr clamped = at_most(at_least(x.high, -746), 710);
  const Expr n = round(clamped * std::numbers::log2e);
  const Expr r = fma(n, -ln2_high_64, clamped) + fma(n, -ln2_low_64, x.low);
  const Expr half = round(n * 0.5);
  return fma(r, polynomial(r, inverse_factorials(14)), constant_like(r, 1)) * power_of_two(half, 0) *
         power_of_two(n - half, 0);
}

/// A positive, finite x as (1 + fraction) × 2^exponent, with 1 + fraction in [√½, √2).
struct Decomposed {
  Expr fraction;
  Expr exponent;
};

Decomposed decompose(const Expr& x) {
  const int mantissa = is_single(x) ? 23 : 52;
  const Expr denormal = below(x, is_single(x) ? 0x1p-126 : 0x1p-1022);
  const Expr bits = bits_of(select(denormal, x * std::ldexp(1.0, mantissa), x));
  const Expr root_half = integer_constant(bits.type(), is_single(x) ? 0x3f3504f3 : 0x3fe6a09e667f3bcd);
  const Expr exponent = (bits - root_half) >> mantissa;
  return {bitcast(x.type(), bits - (exponent << mantissa)) - 1,
          cast(x.type(), exponent) - select(denormal, mantissa, constant_like(x, 0))};
}

/// log(1 + f) = 2 atanh(s) with s = f / (2 + f). The extra bits are for pow, which magnifies the error.
Wide log_wide(const Expr& x) {
  const auto [f, exponent] = decompose(x);
  const Expr s = f / (f + 2);
  const Expr s_low = -product_excess(s, f, fma(s, -2, f)) / (f + 2);
  std::vector<double> series;
  for (int i = 3; i <= 25; i += 2) series.push_back(2.0 / i);
  const Expr tail = fma(s * s * s, polynomial(s * s, series), fma(exponent, ln2_low_64, s_low * 2));
  const Wide head = exact_sum(exponent * ln2_high_64, s * 2);
  return exact_sum(head.high, head.low + tail);
}

Expr with_log_limits(const Expr& x, const Expr& value) {
  const Expr limit = select(equals(x, 0), -infinity, select(below(x, 0), not_a_number, x));
  return select(above(x, 0) & below(x, infinity), value, limit);
}

}  // namespace

Expr flushed_exp(const Expr& x) { return exp_in_range(at_most(at_least(x, least_exponent), most_exponent)); }

Expr exp(const Expr& x) {
  if (!is_single(x)) return exp_wide({x, constant_like(x, 0)});
  const Expr inside = at_most(at_least(x, vanishing_exponent), most_exponent);
  const Expr n = round(inside * std::numbers::log2e);
  // The first scale keeps the value normal, and the second rounds it to a denormal. An underflow is slow on some CPUs,
  // so for the lowest x, as under a mask, the second scale is exactly zero.
  const Expr normal = at_least(n, -125);
  return exp_fraction(inside, n) * power_of_two(normal, -1) * power_of_two(n - normal, 0);
}

Expr log(const Expr& x) {
  if (!is_single(x)) return with_log_limits(x, log_wide(x).high);
  const auto [f, exponent] = decompose(x);
  const Expr curve = polynomial(
      f, {-0.499999916, 0.333339502, -0.250017552, 0.199620718, -0.165705102, 0.149179789, -0.143075083, 0.0873481076});
  return with_log_limits(x, fma(exponent, std::numbers::ln2, fma(f * f, curve, f)));
}

Expr one_plus_erf(const Expr& x) {
  // log2 erfc over [0, 4]. Beyond that it goes on falling, and at the limit the power of two is exactly zero.
  const Expr a = abs(x);
  const Expr logarithm = at_least(a * polynomial(a, {-1.62790934, -0.918403558, -0.148552372, 0.0284290088,
                                                     -0.000995746311, -0.00134302164, 0.000397309303, -3.91725854e-05}),
                                  -127);
  const Expr n = round(logarithm);
  const Expr erfc = short_power_of_two(logarithm - n, 1) * power_of_two(n, 0);
  return select(below(x, 0), erfc, 2 - erfc);
}

Expr one_plus_exp(const Expr& x) { return x->op == Op::neg ? one_plus_exp_of(x->args[0], -1) : one_plus_exp_of(x, 1); }

Expr one_plus_tanh(const Expr& x) { return 2 / one_plus_exp_of(x, -2); }

Expr erf(const Expr& x) {
  if (is_single(x)) {
    const Expr near =
        x * polynomial(x * x, {1.12837912, -0.376123262, 0.112801801, -0.0267113111, 0.00491755115, -0.000563142111});
    // log2 erfc over [1, 4]. Beyond that, erf rounds to 1.
    std::vector<double> log_erfc{-0.00385446232, -1.61212292, -0.944228013, -0.127872045, 0.0213203073, -0.00165970652};
    for (double& coefficient : log_erfc) coefficient *= std::numbers::ln2;
    const Expr far = 1 - exp_in_range(polynomial(at_most(abs(x), 4), log_erfc));
    return select(below(abs(x), 1), near, times_sign(far, x));
  }
  // erf x = 2/√π x e^(-x²) Σ (2x²)^n / (2n + 1)!!, whose terms are all positive. Beyond 6, erf rounds to 1.
  std::vector<double> series{2 * std::numbers::inv_sqrtpi};
  for (int n = 1; n <= 104; ++n) series.push_back(series.back() * 2 / (2 * n + 1));
  const Expr square = x * x;
  const Expr value = at_most(abs(x) * exp(-square) * polynomial(square, series), 1);
  return times_sign(select(above(abs(x), 6), 1, value), x);
}

Expr tanh(const Expr& x) {
  // 1 - 2 / (e^2x + 1) cancels below this.
  constexpr double near_zero = 0.625;
  const Expr a = abs(x);
  if (is_single(x)) {
    const Expr curve = polynomial(a * a, {-0.333332839, 0.133314913, -0.0537434971, 0.0206505845, -0.00571704213});
    const Expr far = 1 - 2 / (exp_in_range(at_most(a + a, 20)) + 1);
    return times_sign(select(below(a, near_zero), fma(a * a * a, curve, a), far), x);
  }
  const Expr growth = (a + a) * polynomial(a + a, inverse_factorials(21));
  return times_sign(select(below(a, near_zero), growth / (growth + 2), 1 - 2 / (exp(a + a) + 1)), x);
}

Expr pow(const Expr& x, const Expr& y) {
  if (is_single(x)) return cast(DType::f32, pow(cast(DType::f64, x), cast(DType::f64, y)));
  const Expr base = abs(x);
  const Wide logarithm = log_wide(base);
  const Expr product = y * with_log_limits(base, logarithm.high);
  const Expr missed = fma(y, logarithm.low, product_excess(y, logarithm.high, product));
  const Expr size = exp_wide({product, select(below(abs(product), 1000), missed, constant_like(x, 0))});

  const Expr fractional = apply(Op::ne, {round(y), y});
  const Expr odd = equals(abs(y * 0.5 - round(y * 0.5)), 0.5);
  const Expr undefined = below(x, 0) & above(x, -infinity) & fractional;
  const Expr one = equals(y, 0) | equals(x, 1) | (equals(x, -1) & equals(abs(y), infinity));
  return select(one, 1, select(undefined, not_a_number, select(odd, times_sign(size, x), size)));
}

}  // namespace nt::math
