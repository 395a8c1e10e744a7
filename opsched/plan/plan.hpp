// A plan: a task's stages as a schedule rewrote them, each with its loops, register tile and place.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/task/task.hpp"
#include "opsched/plan/gpu/tiling.hpp"

namespace nt {

/// One input of the kernel.
struct Operand {
  Tensor tensor;
  int input = 0;  ///< The task input that it comes from.
  /// If set, the operand is this task's output. Its only input is the constant above, and it runs at compile time.
  std::optional<Task> packing;
  bool constant = false;
};

/// Walks one axis in steps, within the step of the previous loop over that axis. The last step may be short.
struct Loop {
  int axis = 0;
  int64_t step = 1;       ///< A multiple of the step of any later loop over the axis, and of its tile.
  bool parallel = false;  ///< Parallel loops come first, and only in stages that have no place.
};

/// Where a producer is computed: inside the first `depth` loops of a later stage, just the part that is read there.
struct Place {
  int stage = 0;
  int depth = 0;
  bool operator==(const Place&) const = default;
};

enum class Prefetch : uint8_t {
  none,
  ahead,       ///< A fixed distance ahead of the reads of packed operands.
  next_panel,  ///< The packed data of the next tile, spread over the tiles that reuse the current one.
};

/// Another way to compute a register tile, for rare data that the stage's body gets wrong. It need not be fast, and
/// cost models leave it out.
struct Detour {
  Expr test;  ///< Whether to take it. It gives the same for all the points of a tile.
  Expr body;  ///< It reads only operands.
};

struct StagePlan {
  std::string name;
  Tensor tensor;
  std::vector<Var> axes;
  /// The element that each point is written to; points outside the tensor are dropped. For a stage with a place,
  /// these are the axes themselves.
  Indices store;
  Expr body;
  std::optional<Detour> detour;
  /// It only inspects data that the next stage is about to read. It has no knobs, and fetches nothing more.
  bool is_guard = false;

  std::vector<Loop> loops;    ///< Outermost first. The last loop over an axis steps by its tile.
  std::vector<int64_t> tile;  ///< For each axis, the points that are unrolled or vectorised in registers.
  int vector_axis = -1;
  int lanes = 1;                 ///< Of the vector axis; without one, of each reduction's last axis.
  int64_t reduction_unroll = 1;  ///< Steps of the innermost reduction axes that one iteration takes.
  Prefetch prefetch = Prefetch::none;
  /// Packed weights lie in this many runs, outermost, which the reduction's steps read in turn.
  int64_t weight_streams = 1;
  bool prefetch_rows = false;  ///< Fetch what the next tile along the rows reads and writes. Needs a single reduction.
  std::optional<Place> place;  ///< Without one, the stage is computed whole, as a phase of its own.
  GpuTiling gpu;               ///< On a GPU, in place of the loops, the tile and what goes with them.
};

/// Tensor ids count through the operands and then the stages. On a GPU, the ids of partial sums come after the rest.
struct Plan {
  std::vector<Operand> operands;
  std::vector<StagePlan> stages;  ///< Producers first. The last one writes the output.
};

/// The position among the stages of the one that computes `tensor`; negative for an operand.
inline int stage_of(const Plan& plan, const Tensor& tensor) {
  return tensor.id - static_cast<int>(plan.operands.size());
}

/// By tensor id.
std::vector<std::string> tensor_names(const Plan& plan);
std::string to_string(const Plan& plan);

}  // namespace nt
