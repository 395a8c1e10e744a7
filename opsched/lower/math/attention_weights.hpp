// Keeps denormals out of attention. Beside weights that add up to 1 they are lost in rounding, and many CPUs are far
// slower to multiply by them.
#pragma once

#include "opsched/plan/plan.hpp"

namespace nt {

/// Where a softmax only weights a sum, makes its float32 exponentials 0 if they would be denormal.
Plan with_flushed_attention_weights(Plan plan);
/// The x of a node that this made of exp(x); null for any other node.
Expr flushed_exponent(const Expr& node);

}  // namespace nt
