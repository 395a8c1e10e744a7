// Cuts a sum of narrow products into the groups that one dot product takes.
#pragma once

#include "opsched/cpu/plan/plan.hpp"

namespace nt::cpu {

/// The stage's one reduction that no other holds, if it gives a value. It may hold one more, as the sum over the blocks
/// of quantised weights does. Otherwise null.
Expr outer_reduction(const Expr& body);

/// Makes the last axis of the stage's innermost sum one that groups of this size can be cut from, or says that it
/// cannot. The axis may grow to a whole number of groups, by terms that are zero.
bool pad_to_groups(PlainStage& stage, int64_t group);
/// Does that for the target's dot product, if it has one for the sum, and gives the instruction.
std::optional<Dot> prepare_groups(PlainStage& stage, const Target& target);

/// Makes each group of the prepared sum a reduction of its own, and sets the stage's `dot` and `group`.
void cut_groups(StagePlan& stage, const Dot& dot);

}  // namespace nt::cpu
