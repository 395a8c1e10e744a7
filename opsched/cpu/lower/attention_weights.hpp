// Keeps denormals out of attention. Beside weights that add up to 1 they are lost in rounding, and many CPUs are far
// slower to multiply by them.
#pragma once

#include "opsched/cpu/plan/plan.hpp"

namespace nt::cpu {

/// Where a softmax only weights a sum, makes its float32 exponentials 0 if they would be denormal.
Plan with_flushed_attention_weights(Plan plan);

}  // namespace nt::cpu
