// Reshapes a stage's iteration space so that its accesses are as linear, and its axes as long, as they can be.
#pragma once

#include <optional>

#include "opsched/plan/plan.hpp"

namespace nt {

/// Splits each reduction axis where an index divides it, orders them as memory is, and joins neighbours that every
/// access walks as one.
void straighten_reductions(PlainStage& stage);
/// Splits each of the stage's own axes where an index divides it, and drops those of extent 1.
void split_axes(PlainStage& stage);
/// Joins neighbouring axes that every access walks as one.
void join_contiguous_axes(PlainStage& stage);
/// Joins axis `outer` and the next into one.
void join_axes(PlainStage& stage, int outer);

/// The step in memory for one step of `var`; nothing if it is uneven.
std::optional<int64_t> memory_stride(const Expr& load, const Var& var);

}  // namespace nt
