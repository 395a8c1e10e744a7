#include "opsched/math/expand.hpp"

#include <cmath>

#include "graph/base/error.hpp"
#include "graph/expr/narrow.hpp"
#include "opsched/math/terms.hpp"

namespace nt {
namespace math {
namespace {

Expr word(int64_t value) { return integer_constant(DType::i32, value); }

/// float32's exponent bias less float16's, in float32's exponent field.
constexpr int64_t rebias = int64_t{127 - 15} << 23;

Expr widen(const Expr& half) {
  const Expr bits = cast(DType::i32, bitcast(DType::u16, half));
  if (half.type() == DType::bf16) return bitcast(DType::f32, bits << 16);
  const Expr size = bits & 0x7fff;
  const Expr denormal = bits_of(cast(DType::f32, size) * 0x1p-24);
  const Expr normal = (size << 13) + select(below(size, 0x7c00), word(rebias), word(2 * rebias));
  return bitcast(DType::f32, select(below(size, 0x400), denormal, normal) | ((bits & 0x8000) << 16));
}

/// Drops the low bits of a non-negative integer, rounding to nearest even.
Expr shift_rounding(const Expr& bits, int count) {
  return (bits + word((int64_t{1} << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

Expr narrow(DType type, const Expr& x) {
  const Expr size = bits_of(x) & 0x7fffffff;
  const Expr is_nan = above(size, 0x7f800000);
  Expr result = select(is_nan, word(0x7fc0), shift_rounding(size, 16));
  if (type == DType::f16) {
    // Floats just above 0.5 are 2^-24 apart, as float16's denormals are, so the addition does the rounding.
    const Expr denormal = bits_of(abs(x) + 0.5) - word(0x3f000000);
    const Expr normal = at_most(shift_rounding(size - word(rebias), 13), 0x7c00);
    result = select(is_nan, word(0x7e00), select(below(abs(x), 0x1p-14), denormal, normal));
  }
  return bitcast(type, cast(DType::u16, result | ((bits_of(x) >> 16) & 0x8000)));
}

/// A wider value as a float32 that rounds to half precision as the value itself does. The nearest one may be a tie
/// that the value is not, so an inexact result is cut towards zero and has its last bit set.
Expr rounded_to_odd(const Expr& value) {
  const Expr single = cast(DType::f32, value);
  const Expr back = cast(value.type(), single);
  const Expr overshoots = select(below(value, 0), apply(Op::lt, {back, value}), apply(Op::lt, {value, back}));
  const Expr odd = (bits_of(single) - cast(DType::i32, overshoots)) | word(1);
  return select(apply(Op::eq, {back, value}), single, bitcast(DType::f32, odd));
}

Expr half_cast(DType type, const Expr& value) {
  if (is_half(value.type())) return is_half(type) ? narrow(type, widen(value)) : cast(type, widen(value));
  const bool is_exact = value.type() == DType::f32 || byte_size(value.type()) < 4;
  return narrow(type, is_exact ? cast(DType::f32, value) : rounded_to_odd(value));
}

/// Floats from 2^23 on are whole numbers, so adding a large one rounds, and leaves the result in the low bits.
Expr quantising(DType type, const Quantised& parts) {
  constexpr double rounder = 0x1.8p23;
  const auto limit = [&](int64_t end) { return static_cast<double>(end) - parts.zero; };
  const Expr raised = not_below(parts.steps, limit(range_of(type).min)), most = limit(range_of(type).max);
  const Expr inside = nt::select(apply(Op::lt, {raised, most}), raised, most);
  // Only an even zero point can join the rounding, whose ties go to even.
  const bool is_literal = parts.zero->op == Op::constant;
  const double even = is_literal ? 2 * std::floor(parts.zero->real / 2) : 0;
  const Expr rest = cast(DType::i32, is_literal ? parts.zero - even : parts.zero->args[0]);
  return cast(type, bits_of(inside + (rounder + even)) + rest);
}

/// Vectors have no shifts of bytes, and one widening of a byte serves both its halves.
Expr nibble_as_float(const Expr& nibble) {
  const std::vector<Expr>& shift = nibble->args[0]->args;
  const Expr shifted = apply(Op::shift_right, {cast(DType::i32, shift[0]), cast(DType::i32, shift[1])});
  return cast(DType::f32, shifted & cast(DType::i32, nibble->args[1]));
}

/// Long division in float64, by digits short enough that every product and partial remainder is exact.
Expr remainder(const Expr& x, const Expr& y) {
  const bool single = x.type() == DType::f32;
  const int digit_bits = 26;
  const int exponent_span = single ? 128 + 149 : 1024 + 1074;
  std::vector<Expr> divisors{cast(DType::f64, abs(y))};
  while (divisors.size() * digit_bits < exponent_span)
    divisors.push_back(divisors.back() * std::ldexp(1.0, digit_bits));
  Expr rest = cast(DType::f64, abs(x));
  for (size_t i = divisors.size(); i-- > 0;) {
    const Expr digit = times_sign(apply(Op::floor, {abs(rest) / divisors[i]}), rest);
    const Wide divisor = split(divisors[i]);
    const Expr most = fma(-digit, divisor.high, rest);
    rest = select(equals(digit, 0), rest, single ? most : fma(-digit, divisor.low, most));
  }
  return times_sign(cast(x.type(), select(below(rest, 0), rest + divisors[0], rest)), x);
}

/// Null unless 1 + op(x) has an expansion of its own.
decltype(&one_plus_exp) one_plus(Op op) {
  return op == Op::exp ? one_plus_exp : op == Op::erf ? one_plus_erf : op == Op::tanh ? one_plus_tanh : nullptr;
}

}  // namespace
}  // namespace math

Expr exp_without_denormals(const Expr& x) {
  constexpr double least_kept_exponent = -87;  // e to this is just above the least normal float32.
  return select(apply(Op::lt, {x, constant_like(x, least_kept_exponent)}), constant_like(x, 0), apply(Op::exp, {x}));
}

bool needs_expansion(const Expr& expr) {
  switch (expr->op) {
    case Op::exp:
    case Op::log:
    case Op::erf:
    case Op::tanh:
    case Op::sin:
    case Op::cos:
    case Op::atan:
    case Op::pow: return true;
    case Op::add:
      return expr.type() == DType::f32 && math::one_plus(expr->args[0]->op) != nullptr &&
             expr->args[1]->op == Op::constant && expr->args[1]->real == 1;
    case Op::select:
      return expr.type() == DType::f32 && expr->args[2]->op == Op::exp &&
             expr == exp_without_denormals(expr->args[2]->args[0]);
    case Op::rem: return is_float(expr.type());
    case Op::cast:
      return is_half(expr.type()) || is_half(expr->args[0].type()) ||
             (expr->args[0].type() == DType::f32 && match_quantised(expr)) ||
             (expr.type() == DType::f32 && is_nibble(expr->args[0]));
    default: return false;
  }
}

Expr expand_math(const Expr& expr) {
  ensure(needs_expansion(expr), "the node has no expansion");
  const std::vector<Expr>& args = expr->args;
  switch (expr->op) {
    case Op::exp: return math::exp(args[0]);
    case Op::log: return math::log(args[0]);
    case Op::erf: return math::erf(args[0]);
    case Op::tanh: return math::tanh(args[0]);
    case Op::sin: return math::sin(args[0]);
    case Op::cos: return math::cos(args[0]);
    case Op::atan: return math::atan(args[0]);
    case Op::pow: return math::pow(args[0], args[1]);
    case Op::add: return math::one_plus(args[0]->op)(args[0]->args[0]);
    case Op::select: return math::flushed_exp(args[2]->args[0]);
    case Op::rem: return math::remainder(args[0], args[1]);
    default:
      if (const std::optional<Quantised> parts = match_quantised(expr)) return math::quantising(expr.type(), *parts);
      return is_nibble(args[0]) ? math::nibble_as_float(args[0]) : math::half_cast(expr.type(), args[0]);
  }
}

}  // namespace nt
