// Cuts a sum of narrow products into the groups that one dot product takes.
#pragma once

#include "opsched/cpu/plan/plan.hpp"

namespace nt::cpu {

/// The stage's one reduction that no other holds, if it gives a value. It may hold one more, as the sum over the blocks
/// of quantised weights does. Otherwise null.
Expr outer_reduction(const Expr& body);

/// If the target has a dot product for the stage's innermost sum, this makes the sum's last axis one that groups can be
/// cut from, and gives the instruction. The axis may grow to a whole number of groups, by terms that are zero.
std::optional<Dot> prepare_groups(PlainStage& stage, const Target& target);

/// Makes each group of the prepared sum a reduction of its own, and sets the stage's `dot` and `group`.
void cut_groups(StagePlan& stage, const Dot& dot);

}  // namespace nt::cpu
