// Gives a reduction's operands the layout that its tiles read best: at compile time, or per block into scratch.
#pragma once

#include "opsched/cpu/plan/plan.hpp"

namespace nt::cpu {

/// Packs the operand as panels as wide as the stage's tile, each contiguous over the reduction and padded with zeros.
/// The values of a dot product's group stay side by side. Gives the load that replaces the old one.
Expr pack_operand(Operand& operand, const Expr& load, const StagePlan& stage, const Expr& reduction);

/// The numbers of streams that weights of this size may be dealt into, along a reduction axis of `steps`.
std::vector<int64_t> stream_counts(const Tensor& weights, int64_t steps);
/// Deals a packed operand's steps along one axis of its packing, in turn, into the stage's `weight_streams`.
void deal_into_streams(StagePlan& stage, Operand& operand, Var whole);

/// A stage that copies what `load` reads, padding included, and the load of that copy. `order` holds every variable in
/// scope; the copy is contiguous along the last one that the load uses.
std::pair<Stage, Expr> copy_operand(int id, const Expr& load, const std::vector<Var>& order);

}  // namespace nt::cpu
