// Branches around a register tile to its stage's detour.
#pragma once

#include "opsched/cpu/lower/evaluator.hpp"
#include "opsched/cpu/plan/region.hpp"

namespace nt::cpu {

/// Emits `usual`, which computes the tile. If the stage has a detour, emits that too, and the test between them.
void unless_detoured(BlockBuilder& builder, const std::vector<Storage>& storage, const StagePlan& stage,
                     const Box& tile, const BlockBuilder::Body& usual);

}  // namespace nt::cpu
