// Lowers one register tile of a stage: its reductions, its epilogue and its stores.
#pragma once

#include "opsched/cpu/lower/reduction.hpp"
#include "opsched/cpu/plan/region.hpp"

namespace nt::cpu {

/// `loops` are the stage's loops around the tile, outermost first.
void lower_tile(BlockBuilder& builder, const std::vector<Storage>& storage, const StagePlan& stage, const Box& tile,
                const std::vector<TileLoop>& loops);

}  // namespace nt::cpu
