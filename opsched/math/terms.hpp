// The shorthand in which the expansions are written, and the expansions themselves.
#pragma once

#include <vector>

#include "graph/expr/expr.hpp"

namespace nt::math {

inline Expr operator+(const Expr& a, double b) { return a + constant_like(a, b); }
inline Expr operator-(const Expr& a, double b) { return a - constant_like(a, b); }
inline Expr operator-(double a, const Expr& b) { return constant_like(b, a) - b; }
inline Expr operator*(const Expr& a, double b) { return a * constant_like(a, b); }
inline Expr operator/(double a, const Expr& b) { return constant_like(b, a) / b; }
inline Expr operator&(const Expr& a, const Expr& b) { return apply(Op::bit_and, {a, b}); }
inline Expr operator|(const Expr& a, const Expr& b) { return apply(Op::bit_or, {a, b}); }
inline Expr operator&(const Expr& a, int64_t mask) { return a & integer_constant(a.type(), mask); }
inline Expr operator<<(const Expr& a, int n) { return apply(Op::shift_left, {a, integer_constant(a.type(), n)}); }
inline Expr operator>>(const Expr& a, int n) { return apply(Op::shift_right, {a, integer_constant(a.type(), n)}); }
inline Expr fma(const Expr& a, const Expr& b, const Expr& c) { return apply(Op::fma, {a, b, c}); }
inline Expr fma(const Expr& a, double b, const Expr& c) { return fma(a, constant_like(a, b), c); }
inline Expr abs(const Expr& a) { return apply(Op::abs, {a}); }
inline Expr round(const Expr& a) { return apply(Op::round, {a}); }
inline Expr at_most(const Expr& a, double b) { return apply(Op::min, {a, constant_like(a, b)}); }
inline Expr at_least(const Expr& a, double b) { return apply(Op::max, {a, constant_like(a, b)}); }
inline Expr below(const Expr& a, double b) { return apply(Op::lt, {a, constant_like(a, b)}); }
inline Expr above(const Expr& a, double b) { return apply(Op::lt, {constant_like(a, b), a}); }
inline Expr equals(const Expr& a, double b) { return apply(Op::eq, {a, constant_like(a, b)}); }
inline Expr select(const Expr& condition, double a, const Expr& b) {
  return nt::select(condition, constant_like(b, a), b);
}

/// A float's bits as a signed integer of its size.
inline Expr bits_of(const Expr& x) { return bitcast(x.type() == DType::f32 ? DType::i32 : DType::i64, x); }

/// `value`, with its sign flipped where the sign bit of `x` is set.
inline Expr times_sign(const Expr& value, const Expr& x) {
  const Expr sign = bits_of(x) & (x.type() == DType::f32 ? int64_t{INT32_MIN} : INT64_MIN);
  return bitcast(x.type(), apply(Op::bit_xor, {bits_of(value), sign}));
}

/// Coefficients start with the constant one.
inline Expr polynomial(const Expr& x, const std::vector<double>& coefficients) {
  Expr sum = constant_like(x, coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = fma(sum, x, constant_like(x, coefficients[i]));
  return sum;
}

/// A float64 sum that has not been rounded: `low` is what `high` misses.
struct Wide {
  Expr high;
  Expr low;
};

inline Wide exact_sum(const Expr& a, const Expr& b) {
  const Expr sum = a + b;
  const Expr from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

/// A float64's first 26 bits, and its other 27. Products of such parts are exact on targets that have no FMA.
inline Wide split(const Expr& x) {
  const Expr high = bitcast(DType::f64, bits_of(x) & -(int64_t{1} << 27));
  return {high, x - high};
}

/// a × b - c in float64, for a c so near the product that the difference would otherwise be lost in rounding.
inline Expr product_excess(const Expr& a, const Expr& b, const Expr& c) {
  const Wide p = split(a);
  const Wide q = split(b);
  return fma(p.low, q.low, fma(p.low, q.high, fma(p.high, q.low, fma(p.high, q.high, -c))));
}

// For float32. The sum drops the small values that make these functions costly, so it is cheaper than its parts.
Expr one_plus_exp(const Expr& x);
Expr one_plus_erf(const Expr& x);
Expr one_plus_tanh(const Expr& x);
/// For float32. It gives 0 where the result would be denormal.
Expr flushed_exp(const Expr& x);

// Each takes float32 or float64.
Expr exp(const Expr& x);
Expr log(const Expr& x);
Expr erf(const Expr& x);
Expr tanh(const Expr& x);
Expr pow(const Expr& x, const Expr& y);
Expr sin(const Expr& x);
Expr cos(const Expr& x);
Expr atan(const Expr& x);

}  // namespace nt::math
