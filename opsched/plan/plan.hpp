// What the plans of all families share. A plan is a task's stages as a schedule rewrote them. `cpu::Plan` and
// `gpu::Plan` add how each stage is tiled.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "graph/expr/print.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/task/task.hpp"
#include "runtime/format/formula.hpp"

namespace nt {

/// One input of the kernel.
struct Operand {
  Tensor tensor;
  int input = 0;  ///< The task input that it comes from.
  /// If set, the operand is this task's output. Its only input is the constant above, and it runs at compile time.
  std::optional<Task> packing;
  bool constant = false;
  bool holds_sizes = false;
};

/// Where a producer is computed: inside a later stage, its host, and just the part that is read there.
struct Place {
  int stage = 0;
  int depth = 0;  ///< On a CPU, the number of the host's loops that it lies inside.
  bool operator==(const Place&) const = default;
};

/// Another way to compute a register tile, for rare data that the stage's body gets wrong. It need not be fast, and
/// cost models leave it out.
struct Detour {
  Expr test;  ///< Whether to take it. It gives the same for all the points of a tile.
  Expr body;  ///< It reads only operands.
};

/// What a stage computes, with nothing yet of how. Its axes need not be its tensor's dimensions.
struct PlainStage {
  std::string name;
  Tensor tensor;
  std::vector<Var> axes;
  /// The element that each point is written to; points outside the tensor are dropped. For a stage with a place,
  /// these are the axes themselves.
  Indices store;
  Expr body;
  std::optional<Detour> detour;
  std::optional<Place> place;  ///< Without one, the stage is computed whole, as a phase of its own.
  /// It only inspects data that the next stage is about to read. It has no knobs, and fetches nothing more.
  bool is_guard = false;

  /// Puts values for variables into all of its expressions. The caller changes the axes to match.
  void bind(const Bindings& bindings);
  void resize(const Resizer& resize);
};

/// Tensor ids count through the operands and then the stages. On a GPU, the ids of partial sums come after the rest.
template <typename StagePlan>
struct PlanOf {
  std::vector<Operand> operands;
  std::vector<StagePlan> stages;  ///< Producers first. The last one writes the output.

  /// The position among the stages of the one that computes `tensor`; negative for an operand.
  int stage_of(const Tensor& tensor) const { return tensor.id - static_cast<int>(operands.size()); }

  /// The operand that has the dimensions' values; -1 if no size varies.
  int sizes_operand() const {
    const auto found = std::ranges::find_if(operands, &Operand::holds_sizes);
    return found == operands.end() ? -1 : found->tensor.id;
  }

  /// The plan of fixed sizes that does the work of a typical run. It is for estimating costs.
  PlanOf at_typical_sizes() const {
    PlanOf fixed = *this;
    for (Operand& operand : fixed.operands) {
      operand.tensor = Resizer::typical()(operand.tensor);
      operand.holds_sizes = false;
    }
    for (StagePlan& stage : fixed.stages) stage.resize(Resizer::typical());
    return fixed;
  }

  /// By tensor id.
  std::vector<std::string> tensor_names() const {
    std::vector<std::string> names;
    for (const Operand& operand : operands) {
      names.push_back((operand.packing ? "packed" : "in") + std::to_string(names.size()));
    }
    names.resize(names.size() + stages.size());
    for (const StagePlan& stage : stages) names[stage.tensor.id] = stage.name;
    return names;
  }
};

using PlainPlan = PlanOf<PlainStage>;

PlainStage plain_stage(const Stage& stage, std::string name);
/// The task's inputs and stages as they are written.
PlainPlan plain_plan(const Task& task);

/// Whether `load` is the only read of a constant operand, which can then be packed in place of the original.
bool can_pack(const PlainPlan& plan, const PlainStage& stage, const Expr& load);

/// The extent as the runtime evaluates it.
runtime::Formula to_formula(const Extent& extent);

std::string describe(const Operand& operand, Printer& print);
std::string describe(const PlainStage& stage, Printer& print);

/// The plan as people read it. Each family has a `describe_tiling`.
template <typename StagePlan>
std::string describe(const PlanOf<StagePlan>& plan) {
  Printer print(plan.tensor_names());
  std::string text;
  for (const Operand& operand : plan.operands) text += describe(operand, print);
  for (const StagePlan& stage : plan.stages) {
    text += describe(stage, print);
    text += describe_tiling(plan, stage, print);
  }
  return text;
}

}  // namespace nt
