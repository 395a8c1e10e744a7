// A plan for a CPU: each stage with its loops and its register tile.
#pragma once

#include "opsched/cpu/plan/dots.hpp"
#include "opsched/plan/cost.hpp"
#include "opsched/plan/plan.hpp"

namespace nt::cpu {

/// Walks one axis in steps, within the step of the previous loop over that axis. The last step may be short.
struct Loop {
  int axis = 0;
  int64_t step = 1;       ///< A multiple of the step of any later loop over the axis, and of its tile.
  bool parallel = false;  ///< Parallel loops come first, and only in stages that have no place.
  /// For a parallel loop over an axis that varies. Unless this is 0, `step` holds only at the typical size: a run cuts
  /// the axis into about as many blocks, each a multiple of this and all of nearly one size.
  int64_t unit = 0;
};

/// The numbers are those of the knob `prefetch`, which logs store.
enum class Prefetch : uint8_t {
  none = 0,
  ahead = 1,       ///< A fixed distance ahead of the reads of packed operands.
  next_panel = 2,  ///< The packed data of the next tile, spread over the tiles that reuse the current one.
};

/// The steps that are unrolled in the sum over one block of quantised weights.
constexpr int64_t block_unroll = 8;

struct StagePlan : PlainStage {
  /// It starts with no loops, and a tile of one point.
  StagePlan(PlainStage stage) : PlainStage(std::move(stage)), tile(axes.size(), 1) {}

  std::vector<Loop> loops;    ///< Outermost first. The last loop over an axis steps by its tile.
  std::vector<int64_t> tile;  ///< For each axis, the points that are unrolled or vectorised in registers.
  int vector_axis = -1;
  int lanes = 1;                 ///< Of the vector axis; without one, of each reduction's last axis.
  int64_t reduction_unroll = 1;  ///< Steps of the innermost reduction axes that one iteration takes.
  Prefetch prefetch = Prefetch::none;
  /// Packed weights lie in this many runs, outermost, which the reduction's steps read in turn.
  int64_t weight_streams = 1;
  bool prefetch_rows = false;  ///< Fetch what the next tile along the rows reads and writes. Needs a single reduction.
  std::optional<Dot> dot;      ///< The instruction that computes the sum over `group`.
  Var group;
  bool has_blocks = false;  ///< Its reduction is over blocks of quantised weights, and holds the sum over one block.
  bool converts_float16 = false;  ///< An instruction widens float16, in place of integer operations.

  bool is_group(const Expr& node) const { return dot && node->op == Op::reduce && node->axes[0] == group; }
};

using Plan = PlanOf<StagePlan>;

inline Plan untiled(const PlainPlan& plan) { return {plan.operands, {plan.stages.begin(), plan.stages.end()}}; }

/// The axes of a reduction and of those inside it, outermost first.
std::vector<Var> nested_axes(const Expr& reduction);
/// All that a machine needs to run the plan.
std::vector<std::string> needed_features(const Plan& plan, const Target& target);
std::string describe_tiling(const Plan& plan, const StagePlan& stage, Printer& print);
PlanCost estimate_cost(const Plan& plan, const Target& target, int threads);

}  // namespace nt::cpu
