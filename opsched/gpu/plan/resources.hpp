// What a GPU plan's kernels need of the device. Each stage that has no place is one launch.
#pragma once

#include "opsched/gpu/plan/plan.hpp"

namespace nt::gpu {

/// In shared memory: buffers × the side's points and the depth, in either order, padded against bank conflicts.
Shape factor_tile_shape(const ProductTiling& tiling, int side);
/// Slices × rows × padded columns.
Shape sum_tile_shape(const ProductTiling& tiling);
/// Rounded up so that a tensor core can load what follows.
int64_t shared_footprint(DType type, const Shape& shape);

/// An estimate for one thread, from the values that the plan keeps live.
int register_need(const StagePlan& stage);
/// Tiles of one batch entry's rows and columns that a team, or for a product a block, takes.
std::array<Extent, 2> tile_counts(const StagePlan& stage);
Extent block_count(const StagePlan& stage);
/// A launch is recorded once for all sizes. So it starts enough blocks for a typical run and some more; in a larger run
/// each does the work of several, and in a smaller one some leave at once.
int64_t launched_blocks(const StagePlan& stage);

/// One launch: its stages in order, and their byte offsets in shared memory.
struct LaunchPlan {
  struct Member {
    const StagePlan* stage = nullptr;
    int64_t result = 0;   ///< Of a stage with a place.
    int64_t scratch = 0;  ///< Its tiles, or its teams' partial results.
  };
  std::vector<Member> members;
  int64_t shared_bytes = 0;
};

std::vector<LaunchPlan> plan_launches(const Plan& plan);
/// The limit of the device that the plan breaks; empty if it keeps them all.
std::string broken_limit(const Plan& plan, const Target& gpu);

}  // namespace nt::gpu
