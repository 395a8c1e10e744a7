// Functions of single elements, from arithmetic with literals to activations.
#pragma once

#include <limits>

#include "graph/expr/expr.hpp"

namespace nt::ops {

constexpr double infinity = std::numeric_limits<double>::infinity();

// A literal takes the type of the other operand.
Expr operator+(const Expr& a, double b);
Expr operator-(const Expr& a, double b);
Expr operator-(double a, const Expr& b);
Expr operator*(const Expr& a, double b);
Expr operator/(const Expr& a, double b);
Expr operator/(double a, const Expr& b);
Expr below(const Expr& a, double b);
Expr above(const Expr& a, double b);
Expr equal(const Expr& a, double b);
Expr clamp(const Expr& x, double low, double high);

Expr unary(Op op, const Expr& x);
Expr less(const Expr& a, const Expr& b);
Expr equal(const Expr& a, const Expr& b);
Expr either(const Expr& a, const Expr& b);
Expr minimum(const Expr& a, const Expr& b);
Expr maximum(const Expr& a, const Expr& b);
Expr is_nan(const Expr& x);

Expr square(const Expr& x);
Expr sign(const Expr& x);
/// The remainder that has the sign of the divisor.
Expr floor_remainder(const Expr& a, const Expr& b);
Expr floor_quotient(const Expr& a, const Expr& b);
/// The result has the type of the base; the exponent may have another. Integer powers are exact.
Expr power(const Expr& base, const Expr& exponent);
/// log(1 + x) and e^x - 1, accurate near zero.
Expr log_one_plus(const Expr& x);
Expr exp_minus_one(const Expr& x);
/// 1 - erf(x), accurate where that is tiny.
Expr complementary_erf(const Expr& x);
Expr tangent(const Expr& x);
Expr arcsine(const Expr& x);
Expr arccosine(const Expr& x);
Expr hyperbolic_sine(const Expr& x);
Expr hyperbolic_cosine(const Expr& x);
Expr hyperbolic_arcsine(const Expr& x);
Expr hyperbolic_arccosine(const Expr& x);
Expr hyperbolic_arctangent(const Expr& x);

Expr relu(const Expr& x);
Expr leaky_relu(const Expr& x, double slope);
Expr elu(const Expr& x, double alpha);
Expr thresholded_relu(const Expr& x, double threshold);
Expr sigmoid(const Expr& x);
Expr hard_sigmoid(const Expr& x, double slope, double offset);
Expr softplus(const Expr& x);
Expr softsign(const Expr& x);
Expr gelu(const Expr& x);
Expr gelu_tanh(const Expr& x);

}  // namespace nt::ops
