// Prefetching: of packed weights, which a network reads from far memory on every run, and of large activations.
#pragma once

#include "opsched/cpu/lower/reduction.hpp"

namespace nt::cpu {

/// Emits the prefetches of trip `iteration` out of `iterations` of a reduction's loops. `corner` is the tile's first
/// point.
void prefetch(const TileContext& tile, const Expr& reduction, const Point& corner, const Index& iteration,
              int64_t iterations);
/// The same for one step of the sum over a block of quantised weights. A block's prefetches all at once would stall.
void prefetch_in_block(const TileContext& tile, const Expr& block, const Point& corner, const Index& step);

}  // namespace nt::cpu
