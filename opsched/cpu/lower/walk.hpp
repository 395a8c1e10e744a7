// How far loops have gone along one axis of a stage, and the sizes of the tiles that they end in.
#pragma once

#include <functional>
#include <set>

#include "opsched/cpu/lower/block_builder.hpp"
#include "opsched/cpu/plan/region.hpp"

namespace nt::cpu {

/// A block of an axis that varies may be this many times its typical size. Beyond that, there are more blocks.
constexpr int64_t block_stretch = 2;

struct Walk {
  Index start;
  Index count;               ///< Points in the region.
  std::set<int64_t> counts;  ///< Every value that `count` may take, except 0. It is empty if sizes vary.
  int64_t grain = 1;         ///< If sizes vary: a number that divides `count`.
  int64_t typical = 0;       ///< If sizes vary: the length of the whole axis in a typical run.
  bool may_be_empty = false;
  Index offset;       ///< From the start.
  int64_t span = 0;   ///< The most points left to the inner loops.
  int64_t usual = 0;  ///< About how many those are in a typical run.
  bool stepped = false;

  bool varies() const { return counts.empty() && typical > 0; }
  bool always_whole(int64_t size) const;
  /// What is left to the inner loops.
  Interval rest() const;
};

/// Starts on the part of an interval that lies inside the axis.
Walk walk_over(BlockBuilder& builder, const Var& axis, const Interval& interval);

/// Branches to tiles that together cover what is left of the walk. Each has a fixed size, so that its code is straight.
/// Only a single vector of `lanes` may end early.
void for_each_tile_size(BlockBuilder& builder, const Walk& walk, int lanes,
                        const std::function<void(const Interval&)>& lower);

}  // namespace nt::cpu
