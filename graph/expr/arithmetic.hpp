// The meaning of each operation on single values, for constant folding and the interpreter.
#pragma once

#include "graph/expr/expr.hpp"

namespace nt {

/// A comparison gives 0 or 1. Operands that the operation does not take are ignored.
double evaluate_real(Op op, double a, double b, double c);
/// For operands of `type`, which is an integer or boolean.
int64_t evaluate_integer(Op op, DType type, int64_t a, int64_t b, int64_t c);

int64_t real_to_bits(DType type, double value);
double bits_to_real(DType type, int64_t bits);

}  // namespace nt
