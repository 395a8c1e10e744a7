// Lowers a stage that chooses by position along one axis, as a concatenation does, to plain code for each piece.
#pragma once

#include <functional>

#include "opsched/cpu/lower/block_builder.hpp"
#include "opsched/cpu/plan/region.hpp"

namespace nt::cpu {

/// Branches to the piece that the tile lies in, and gives `lower` the stage and the tile as that piece sees them. A
/// tile that spans pieces, or whose stage has none, is given as it is.
void for_piece_of_tile(BlockBuilder& builder, const StagePlan& stage, const Box& tile,
                       const std::function<void(const StagePlan&, const Box&)>& lower);

}  // namespace nt::cpu
