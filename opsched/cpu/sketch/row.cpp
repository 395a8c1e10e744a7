// The sketch for softmax, normalisations and reductions along memory: a few rows at a time go through all stages.
#include <algorithm>

#include "opsched/cpu/plan/region.hpp"
#include "opsched/cpu/sketch/sketches.hpp"
#include "opsched/cpu/sketch/vectors.hpp"

namespace nt::cpu {
namespace {

class RowSketch final : public Sketch {
 public:
  RowSketch(Plan base, const Target& target) : target_(target), base_(std::move(base)) {
    const int root = static_cast<int>(base_.stages.size()) - 1;
    for (StagePlan& stage : base_.stages) {
      if (!vectorize_reduction(stage, target_)) vectorize(stage, target_, 1);
      if (&stage != &base_.stages.back()) stage.place = Place{root, 0};
    }
    for (int a = 0; a < std::ssize(base_.stages[root].axes); ++a) {
      if (is_row_axis(root, a)) rows_.push_back(a);
    }
  }

  SketchSpace space() const override {
    const int64_t extent = rows_.empty() ? 1 : base_.stages.back().axes[rows_.back()].typical();
    return {"row", 1, {{"parts", part_counts(extent), "rows"}, {"rows", {1, 2, 4, 8}, "rows"}, {"vectors", {1, 2, 4}}}};
  }

  std::vector<Knobs> guesses() const override { return {{{"parts", 8}, {"rows", 2}, {"vectors", 2}}}; }

  std::variant<Plan, Refusal> plan(const Knobs& knobs) const override {
    Plan plan = base_;
    for (StagePlan& stage : plan.stages) {
      if (stage.vector_axis >= 0) {
        stage.tile[stage.vector_axis] = knobs.at("vectors") * stage.lanes;
        continue;
      }
      stage.reduction_unroll = knobs.at("vectors");
      unroll_rows(stage, knobs.at("rows"));
    }
    StagePlan& root = plan.stages.back();
    for (const int a : rows_) root.loops.push_back({a, root.tile[a], true});
    if (!rows_.empty()) {
      const int a = rows_.back();
      const int64_t step = a == root.vector_axis ? root.tile[a] : round_up(knobs.at("rows"), root.tile[a]);
      root.loops.back() = blocks_along(root, a, step, knobs.at("parts"));
      root.loops.push_back({a, step});
    }
    const int depth = static_cast<int>(root.loops.size());
    for (StagePlan& stage : plan.stages) {
      if (stage.place) stage.place->depth = depth;
      add_tile_loops(stage);
    }
    return plan;
  }

 private:
  /// Whether one step along the axis needs only its own share of every producer, so that nothing is computed twice.
  bool is_row_axis(int root, int axis) const {
    Box box = whole_box(base_.stages[root]);
    const int64_t extent = box[axis].extent;
    box[axis] = {fresh_var(extent), 1};
    const std::vector<Box> boxes = required_boxes(base_, root, box);
    for (int s = 0; s < root; ++s) {
      int64_t points = extent;
      for (const Interval& interval : boxes[s]) points *= interval.extent;
      if (points > capacity_of(base_.stages[s].tensor.shape)) return false;
    }
    return true;
  }

  Target target_;
  Plan base_;
  std::vector<int> rows_;
};

}  // namespace

std::shared_ptr<const Sketch> row_sketch(const Task& task, const Target& target) {
  PlainPlan plain = plain_plan(task);
  for (PlainStage& stage : plain.stages) straighten_reductions(stage);
  split_axes(plain.stages.back());
  if (plain.stages.size() == 1) join_contiguous_axes(plain.stages[0]);
  Plan plan = untiled(plain);
  if (plan.stages.size() == 1 && !vectorize_reduction(plan.stages[0], target)) return nullptr;
  return std::make_shared<RowSketch>(std::move(plan), target);
}

}  // namespace nt::cpu
