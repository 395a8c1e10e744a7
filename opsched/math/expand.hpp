// Maths functions and half-precision conversions written in primitive operations, since kernels link no library.
#pragma once

#include "graph/expr/expr.hpp"

namespace nt {

/// For a float32 x. It is 0 where exp(x) would be denormal, and expands to fewer instructions.
Expr exp_without_denormals(const Expr& x);

/// Whether code generators leave this node to expand_math: exp, log, erf, tanh, sin, cos, atan, pow, a float rem,
/// exp + 1, erf + 1 or tanh + 1 as sigmoid and GELU have them, attention's flushed exp, quantising, a nibble as a
/// float32, or a cast from or to f16 or bf16.
bool needs_expansion(const Expr& expr);

/// The node's value as a branch-free expression of its operands. That may hold further nodes which need expansion.
/// Half-precision values are only ever bitcast from and to u16.
Expr expand_math(const Expr& expr);

}  // namespace nt
