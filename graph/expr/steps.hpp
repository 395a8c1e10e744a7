// Where an expression jumps, so that one rounding error in a value can change the result by a whole step.
#pragma once

#include <vector>

#include "graph/expr/expr.hpp"

namespace nt {

/// The float values that `expr` rounds, truncates, compares or takes the extreme's position of. Tests for NaN and
/// infinity are no steps, and nor is a choice by sign between formulas, as in leaky ReLU.
std::vector<Expr> stepped_values(const Expr& expr);

}  // namespace nt
