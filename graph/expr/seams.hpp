// Tells a choice between two formulas that meet, as in leaky ReLU, from a real jump.
#pragma once

#include "graph/expr/expr.hpp"

namespace nt {

/// The expression as an analysis of its jumps should see it; the result is not for computing.
///
/// - `select(x < 0, x / 10, x)` loses its comparison, since both sides give the same at 0.
/// - Corrections for the rounding of `y + 1`, which an accurate log(1 + y) makes, are taken out.
Expr without_seams(const Expr& expr);

}  // namespace nt
