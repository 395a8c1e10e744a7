// Lowers a reduction for all points of a register tile at once.
#pragma once

#include "opsched/cpu/lower/evaluator.hpp"
#include "opsched/cpu/plan/plan.hpp"

namespace nt::cpu {

struct TileLoop {
  Var var;
  int axis = 0;
  /// Work that is shared out between the trips is cut into this many turns, and this trip takes the one `turn`.
  int64_t turns = 1;
  Index turn;
};

struct TileContext {
  BlockBuilder& builder;
  Evaluator& evaluator;
  const StagePlan& stage;
  const std::vector<Storage>& storage;
  std::vector<TileLoop> loops;  ///< The stage's loops around the tile, outermost first.
};

/// Computes `reduction` in register accumulators, and leaves its value at each point in the builder's scope.
void lower_reduction(const TileContext& tile, const Expr& reduction, const std::vector<Point>& points);
/// The same for each outermost reduction in `expr`.
void lower_reductions_in(const TileContext& tile, const Expr& expr, const std::vector<Point>& points);

}  // namespace nt::cpu
