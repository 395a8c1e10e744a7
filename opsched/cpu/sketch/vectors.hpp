// Gives a stage its vector axis, its register tile and its loops.
#pragma once

#include <functional>

#include "opsched/cpu/plan/plan.hpp"
#include "opsched/plan/axes.hpp"

namespace nt::cpu {

/// Whether lanes along `var` are one vector load or one broadcast.
bool is_vector_friendly(const Expr& load, const Var& var);
/// Lanes for an axis: a register of the stage's type (of 32 bits at least), or less if the axis is short.
int lanes_for(const PlainStage& stage, int64_t extent, const Target& target);
/// The axis with the fullest vectors and fewest strided accesses; or -1. `reuse` says how many times a load would
/// read each element of a copy laid out for the axis: 1 if there can be no such copy.
int choose_vector_axis(const PlainStage& stage, const Target& target,
                       const std::function<double(const Expr&)>& reuse = {});

/// Gives the stage a tile of `vectors` vectors along its best axis.
void vectorize(StagePlan& stage, const Target& target, int64_t vectors);
/// Runs the lanes along the stage's reductions, if it has some and they walk memory contiguously.
bool vectorize_reduction(StagePlan& stage, const Target& target);
/// Tiles the last axis of a stage with no vector axis: several reductions at once hide each other's latency.
void unroll_rows(StagePlan& stage, int64_t rows);
/// Appends a serial loop over each axis that steps by its tile, with the vector axis innermost.
void add_tile_loops(StagePlan& stage);
/// Adds parallel loops whose work items have about `grain` points each.
void add_parallel_loops(StagePlan& stage, int64_t grain);

}  // namespace nt::cpu
