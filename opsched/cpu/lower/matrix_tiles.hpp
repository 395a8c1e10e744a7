// Lowers a product whose sums are kept in AMX's tile registers.
#pragma once

#include "opsched/cpu/lower/evaluator.hpp"
#include "opsched/cpu/plan/region.hpp"

namespace nt::cpu {

/// The stage is as the sketch `matrix-tiles` makes it, and the box has one or two tiles each way.
void lower_matrix_tiles(BlockBuilder& builder, const std::vector<Storage>& storage, const StagePlan& stage,
                        const Box& box);

}  // namespace nt::cpu
