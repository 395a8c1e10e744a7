#include "graph/ops/scalar.hpp"

#include <cmath>
#include <numbers>

namespace nt::ops {
namespace {

/// Constant exponents up to this become multiplications.
constexpr int largest_unrolled_power = 8;

Expr multiplied_out(const Expr& x, int count) {
  if (count <= 1) return count == 1 ? x : constant_like(x, 1);
  return count % 2 == 0 ? square(multiplied_out(x, count / 2)) : multiplied_out(x, count - 1) * x;
}

/// By squaring. Six bits of exponent are enough: beyond them only -1, 0 and 1 do not overflow.
Expr integer_power(const Expr& base, const Expr& exponent) {
  constexpr int exponent_bits = 6;
  const Expr count = cast(DType::i64, exponent);
  const auto has_bit = [&](int bit) {
    return cast(DType::boolean, apply(Op::bit_and, {count, integer_constant(DType::i64, int64_t{1} << bit)}));
  };
  const Expr one = constant_like(base, 1);
  Expr result = one;
  Expr factor = base;
  for (int bit = 0; bit < exponent_bits; ++bit, factor = square(factor)) {
    result = result * select(has_bit(bit), factor, one);
  }
  const Expr vanishes = either(both(equal(base, 0), above(count, 0)),
                               both(below(count, 0), unary(Op::bit_not, equal(unary(Op::abs, base), 1))));
  return select(vanishes, constant_like(base, 0), result);
}

/// e^|x| / 2, which does not overflow before the result does.
Expr half_growth(const Expr& x) {
  const Expr root = unary(Op::exp, unary(Op::abs, x) * 0.5);
  return root * 0.5 * root;
}

/// Beyond this x² ± 1 is x² in any float type.
constexpr double huge = 1e9;

}  // namespace

Expr operator+(const Expr& a, double b) { return a + constant_like(a, b); }
Expr operator-(const Expr& a, double b) { return a - constant_like(a, b); }
Expr operator-(double a, const Expr& b) { return constant_like(b, a) - b; }
Expr operator*(const Expr& a, double b) { return a * constant_like(a, b); }
Expr operator/(const Expr& a, double b) { return a / constant_like(a, b); }
Expr operator/(double a, const Expr& b) { return constant_like(b, a) / b; }
Expr below(const Expr& a, double b) { return less(a, constant_like(a, b)); }
Expr above(const Expr& a, double b) { return less(constant_like(a, b), a); }
Expr equal(const Expr& a, double b) { return equal(a, constant_like(a, b)); }
Expr clamp(const Expr& x, double low, double high) {
  return minimum(maximum(x, constant_like(x, low)), constant_like(x, high));
}

Expr unary(Op op, const Expr& x) { return apply(op, {x}); }
Expr less(const Expr& a, const Expr& b) { return apply(Op::lt, {a, b}); }
Expr equal(const Expr& a, const Expr& b) { return apply(Op::eq, {a, b}); }
Expr either(const Expr& a, const Expr& b) { return apply(Op::bit_or, {a, b}); }
Expr minimum(const Expr& a, const Expr& b) { return apply(Op::min, {a, b}); }
Expr maximum(const Expr& a, const Expr& b) { return apply(Op::max, {a, b}); }
Expr is_nan(const Expr& x) { return apply(Op::ne, {x, x}); }

Expr square(const Expr& x) { return x * x; }

Expr sign(const Expr& x) {
  return select(above(x, 0), constant_like(x, 1), select(below(x, 0), constant_like(x, -1), x));
}

Expr floor_remainder(const Expr& a, const Expr& b) {
  const Expr rest = apply(Op::rem, {a, b});
  return select(either(both(below(rest, 0), above(b, 0)), both(above(rest, 0), below(b, 0))), rest + b, rest);
}

Expr floor_quotient(const Expr& a, const Expr& b) {
  if (is_float(a.type())) return unary(Op::floor, a / b);
  return select(equal(floor_remainder(a, b), apply(Op::rem, {a, b})), a / b, a / b - 1);
}

Expr power(const Expr& base, const Expr& exponent) {
  if (const Expr known = cast(DType::f64, exponent); known->op == Op::constant) {
    const double count = known->real;
    if (count == std::floor(count) && std::abs(count) <= largest_unrolled_power) {
      if (count >= 0) return multiplied_out(base, static_cast<int>(count));
      if (is_float(base.type())) return multiplied_out(1 / base, static_cast<int>(-count));
    }
    if (std::abs(count) == 0.5 && is_float(base.type())) {
      const Expr root = unary(Op::sqrt, base);
      // The root of -0 is -0 and that of -∞ is NaN, but their inverse roots are those of 0 and ∞.
      return count > 0 ? root : select(equal(base, -infinity), constant_like(base, 0), 1 / unary(Op::abs, root));
    }
  }
  if (!is_float(base.type()) && !is_float(exponent.type())) return integer_power(base, exponent);
  if (base.type() == exponent.type()) return apply(Op::pow, {base, exponent});
  const Expr wide = apply(Op::pow, {cast(DType::f64, base), cast(DType::f64, exponent)});
  if (is_float(base.type())) return cast(base.type(), wide);
  // A whole result must not be truncated to the integer below by an error in its last bits.
  return cast(base.type(), wide * (1 + 0x1p-50));
}

Expr log_one_plus(const Expr& x) {
  // Scaling by x / (sum - 1) undoes the rounding of the sum.
  const Expr sum = x + 1;
  const Expr logarithm = unary(Op::log, sum);
  return select(equal(sum, 1), x, select(above(x, 1), logarithm, logarithm * (x / (sum - 1))));
}

Expr exp_minus_one(const Expr& x) {
  const double series_limit = x.type() == DType::f64 ? 0x1p-12 : 0x1p-5;
  const Expr series = x * (x * (x * (x * (1.0 / 24) + 1.0 / 6) + 0.5) + 1);
  return select(below(unary(Op::abs, x), series_limit), series, unary(Op::exp, x) - 1);
}

Expr complementary_erf(const Expr& x) {
  // From here on the difference loses too many digits, and Laplace's continued fraction converges quickly.
  constexpr double tail_start = 1.5;
  constexpr double vanishing = 30;
  const int levels = x.type() == DType::f64 ? 40 : 10;
  const Expr far = clamp(x, tail_start, vanishing);
  const Expr twice_square = square(far) * 2;
  Expr fraction = twice_square + (4 * levels + 1);
  for (int k = levels; k > 0; --k) fraction = twice_square + (4 * k - 3) - (2.0 * k - 1) * (2 * k) / fraction;
  const Expr tail = unary(Op::exp, -square(far)) * (far * (2 * std::numbers::inv_sqrtpi) / fraction);
  return select(above(x, tail_start), tail, 1 - unary(Op::erf, x));
}

Expr tangent(const Expr& x) { return unary(Op::sin, x) / unary(Op::cos, x); }
Expr arcsine(const Expr& x) { return unary(Op::atan, x / unary(Op::sqrt, (1 - x) * (x + 1))); }
Expr arccosine(const Expr& x) { return unary(Op::atan, unary(Op::sqrt, (1 - x) / (x + 1))) * 2; }
Expr hyperbolic_sine(const Expr& x) { return unary(Op::tanh, x) * hyperbolic_cosine(x); }
Expr hyperbolic_cosine(const Expr& x) { return half_growth(x) + 0.25 / half_growth(x); }

Expr hyperbolic_arcsine(const Expr& x) {
  const Expr a = unary(Op::abs, x);
  const Expr ordinary = log_one_plus(a + square(a) / (unary(Op::sqrt, square(a) + 1) + 1));
  return sign(x) * select(above(a, huge), unary(Op::log, a) + std::numbers::ln2, ordinary);
}

Expr hyperbolic_arccosine(const Expr& x) {
  const Expr ordinary = log_one_plus(x - 1 + unary(Op::sqrt, x - 1) * unary(Op::sqrt, x + 1));
  return select(above(x, huge), unary(Op::log, x) + std::numbers::ln2, ordinary);
}

Expr hyperbolic_arctangent(const Expr& x) { return (log_one_plus(x) - log_one_plus(-x)) * 0.5; }

Expr relu(const Expr& x) { return maximum(x, constant_like(x, 0)); }
Expr leaky_relu(const Expr& x, double slope) { return select(below(x, 0), x * slope, x); }
Expr elu(const Expr& x, double alpha) { return select(below(x, 0), exp_minus_one(x) * alpha, x); }
Expr thresholded_relu(const Expr& x, double threshold) { return select(above(x, threshold), x, constant_like(x, 0)); }
Expr sigmoid(const Expr& x) { return 1 / (unary(Op::exp, -x) + 1); }
Expr hard_sigmoid(const Expr& x, double slope, double offset) { return clamp(x * slope + offset, 0, 1); }
Expr softplus(const Expr& x) { return relu(x) + log_one_plus(unary(Op::exp, -unary(Op::abs, x))); }
Expr softsign(const Expr& x) { return x / (unary(Op::abs, x) + 1); }
Expr gelu(const Expr& x) { return x * 0.5 * (unary(Op::erf, x * (1 / std::numbers::sqrt2)) + 1); }

Expr gelu_tanh(const Expr& x) {
  // (1 + tanh u) / 2 is sigmoid(2u), which is cheaper and does not cancel.
  const double gain = 2 * std::sqrt(2 / std::numbers::pi);
  return x / (unary(Op::exp, x * (square(x) * (-gain * 0.044715) - gain)) + 1);
}

}  // namespace nt::ops
