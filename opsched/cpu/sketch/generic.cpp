// The sketch that accepts every task: each stage is computed whole, in vectors along its best axis.
#include <algorithm>

#include "opsched/cpu/sketch/sketches.hpp"
#include "opsched/cpu/sketch/vectors.hpp"

namespace nt::cpu {
namespace {

class GenericSketch final : public Sketch {
 public:
  GenericSketch(const Task& task, const Target& target) : target_(target), base_(plain_plan(task)) {
    for (PlainStage& stage : base_.stages) {
      straighten_reductions(stage);
      split_axes(stage);
      // The workspace's rows may be padded, so only the task's own operands are known to be contiguous.
      if (base_.stages.size() == 1) join_contiguous_axes(stage);
      most_points_ = std::max(most_points_, typical_count(extents_of(stage.axes)));
    }
  }

  SketchSpace space() const override {
    constexpr int64_t fewest_points = 16;
    std::vector<int64_t> parts{1};
    while (parts.size() < 10 && parts.back() * fewest_points < most_points_) parts.push_back(2 * parts.back());
    return {"generic", 1, {{"parts", parts}, {"vectors", {1, 2, 4, 8}}, {"unroll", {1, 4}}}};
  }

  std::vector<Knobs> guesses() const override { return {{{"parts", 8}, {"vectors", 2}}}; }

  std::variant<Plan, Refusal> plan(const Knobs& knobs) const override {
    Plan plan = untiled(base_);
    for (StagePlan& stage : plan.stages) {
      vectorize(stage, target_, knobs.at("vectors"));
      stage.reduction_unroll = knobs.at("unroll");
      add_parallel_loops(stage, ceil_div(typical_count(extents_of(stage.axes)), knobs.at("parts")));
      add_tile_loops(stage);
    }
    return plan;
  }

 private:
  Target target_;
  PlainPlan base_;
  int64_t most_points_ = 1;
};

}  // namespace

std::shared_ptr<const Sketch> generic_sketch(const Task& task, const Target& target) {
  return std::make_shared<GenericSketch>(task, target);
}

}  // namespace nt::cpu
