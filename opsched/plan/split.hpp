// Splits a stage's reduction into parts, which a stage of their own computes. With 3 parts,
//
//     out[i] = relu(sum(k:12; x[i, k]))
//
// becomes
//
//     parts[p, i] = sum(k:4; x[i, 4*p + k])
//     out[i] = relu(sum(p:3; parts[p, i]))
//
// On a CPU a part's operands then fit a cache that the whole reduction's would not. On a GPU more blocks share the
// work.
#pragma once

#include "opsched/plan/plan.hpp"

namespace nt {

/// Gives the stage of parts, whose tensor is `id`, and leaves `stage` combining them. Each part takes `steps` along the
/// last axis of the stage's sole reduction. The last part may be short.
PlainStage split_reduction(PlainStage& stage, int64_t steps, int id);

}  // namespace nt
