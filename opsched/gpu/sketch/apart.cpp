// The sketch that runs each stage as a launch of its own: a product in block, warp and thread tiles, and anything else
// point by point. Either may share its reduction between the threads of a block, and between blocks.
#include <algorithm>
#include <bit>

#include "graph/expr/rewrite.hpp"
#include "opsched/gpu/sketch/sketches.hpp"
#include "opsched/gpu/sketch/stages.hpp"

namespace nt::gpu {
namespace {

/// A block's share of a split reduction has at least this many terms. Points need more to pay for the second launch.
constexpr int64_t fewest_product_terms = 32, fewest_point_terms = 256;
/// A window this small is unrolled by one thread.
constexpr int64_t fewest_team_terms = 16;

int64_t term_count(const StagePlan& stage) {
  const Expr reduction = tiled_reduction(stage.body);
  return reduction ? reduction->axes[0].typical() : 0;
}

/// Whether the stage is one of Winograd's transforms. Those come with their rows set, to the points of a tile.
bool is_transform(const StagePlan& stage) { return stage.points() && stage.points()->rows > 1; }

std::vector<Knob> point_knobs(const StagePlan& stage, const Target& gpu) {
  const int64_t terms = term_count(stage);
  std::vector<Knob> knobs{{"threads", up_to(gpu.block_threads, {std::min(32, gpu.block_threads), 64, 128, 256, 512})}};
  if (gpu.block_threads < 32) knobs[0].values.resize(1);
  if (is_transform(stage)) return knobs;
  // A tile computes points past an axis's end and drops them. A lookup there would report an error, so it gets one row.
  const bool looks_up = has_lookup(stage.body);
  knobs.push_back({"point_rows", up_to(looks_up ? 1 : stage.axes[1].typical(), {1, 2, 4, 7, 8})});
  knobs.push_back({"lanes", up_to(stage.points()->lanes, {1, 2, 4})});
  if (terms >= fewest_team_terms && tiled_reduction(stage.body).type() == DType::f32) {
    knobs.push_back(
        {"team", up_to(std::min<int64_t>(terms, gpu.block_threads), {1, 2, 4, 8, 16, 32, 64, 128, 256}), "depth"});
  }
  if (terms >= 2 * fewest_point_terms && !looks_up) {
    knobs.push_back({"point_splits", up_to(terms / fewest_point_terms, {1, 2, 4, 8, 16, 64, 256}), "depth"});
  }
  return knobs;
}

std::vector<Knob> product_knobs(const StagePlan& stage) {
  const ProductTiling& tiling = *stage.product();
  const int64_t terms = term_count(stage);
  const int64_t unit = tiling.uses_tensor_cores() ? fragment_side : 1;
  const int64_t rows = ceil_div(stage.axes[1].typical(), unit), columns = ceil_div(stage.axes[2].typical(), unit);
  const int64_t least_depth = tiling.uses_tensor_cores() ? tiling.fragment_depth() : widest_access;
  std::vector<Knob> knobs{
      {"depth", up_to(2 * terms - 1, {least_depth, 2 * least_depth, 4 * least_depth, 8 * least_depth}), "depth"},
      {"slices", up_to(terms / least_depth, {1, 2, 4, 8}), "depth"},
      {"splits", up_to(terms / fewest_product_terms, {1, 2, 3, 4, 6, 8, 12, 16, 24}), "depth"},
      {"buffers", {1, 2}}};
  if (tiling.uses_tensor_cores()) {
    knobs.insert(knobs.end(), {{"rows", up_to(rows, {1, 2, 4}), "rows"},
                               {"columns", up_to(columns, {1, 2, 4}), "columns"},
                               {"row_warps", up_to(2 * rows - 1, {1, 2, 4}), "rows"},
                               {"column_warps", up_to(2 * columns - 1, {1, 2, 4}), "columns"}});
  } else {
    knobs.insert(knobs.end(), {{"rows", up_to(rows, {1, 2, 3, 4, 6, 7, 8}), "rows"},
                               {"columns", up_to(2 * columns - 1, {1, 2, 4, 8}), "columns"},
                               {"row_threads", up_to(2 * rows - 1, {1, 2, 4, 8, 16, 32}), "rows"},
                               {"column_threads", up_to(2 * columns - 1, {1, 2, 4, 8, 16, 32}), "columns"},
                               {"warp_columns", {4, 8, 16}}});
  }
  return knobs;
}

std::vector<Knobs> guesses_for(const StagePlan& stage) {
  if (stage.points()) {
    return {{{"threads", 128}, {"lanes", 4}}, {{"team", 32}}, {{"threads", 256}, {"team", 256}}};
  }
  std::vector<Knobs> guesses;
  for (const auto& [tile, threads] : {std::pair(2, 8), {4, 4}, {4, 8}, {4, 16}, {8, 8}, {8, 16}}) {
    for (const auto& [slices, splits] : {std::pair(1, 1), {4, 1}, {2, 4}, {1, 8}}) {
      guesses.push_back({{"rows", tile},
                         {"columns", tile},
                         {"row_threads", threads},
                         {"column_threads", threads},
                         {"row_warps", threads / 8},
                         {"column_warps", threads / 8},
                         {"warp_columns", 8},
                         {"slices", slices},
                         {"splits", splits},
                         {"depth", 32 / slices},
                         {"buffers", 2}});
      if (stage.product()->uses_tensor_cores()) guesses.back()["rows"] = guesses.back()["columns"] = tile / 2;
    }
  }
  return guesses;
}

class ApartSketch final : public TilingSketch {
 public:
  ApartSketch(std::string name, Plan plan, const Target& gpu) : TilingSketch(std::move(name), std::move(plan), gpu) {
    for (size_t s = 0; s < base_.stages.size(); ++s) {
      const StagePlan& stage = base_.stages[s];
      if (stage.is_guard) continue;
      for (Knob& knob : stage.points() ? point_knobs(stage, gpu) : product_knobs(stage)) {
        space_.knobs.push_back(
            {knob.name + suffixes_[s], std::move(knob.values), knob.split.empty() ? "" : knob.split + suffixes_[s]});
      }
    }
  }

  /// The first leaves every knob at its least, which any device runs.
  std::vector<Knobs> guesses() const override {
    std::vector<Knobs> guesses(1);
    for (size_t s = 0; s < base_.stages.size(); ++s) {
      if (base_.stages[s].is_guard) continue;
      for (const Knobs& guess : guesses_for(base_.stages[s])) {
        guesses.emplace_back();
        for (const auto& [name, value] : guess) guesses.back()[name + suffixes_[s]] = value;
      }
    }
    return guesses;
  }

  std::variant<Plan, Refusal> plan(const Knobs& knobs) const override {
    Plan plan{base_.operands};
    int next_id = base_.stages.back().tensor.id + 1;
    for (size_t s = 0; s < base_.stages.size(); ++s) {
      StagePlan& stage = plan.stages.emplace_back(base_.stages[s]);
      if (stage.is_guard) continue;
      const auto knob = [&](const char* name, int absent = 1) {
        return static_cast<int>(knobs.value_or(name + suffixes_[s], absent));
      };
      int64_t splits = 1, step = 1;
      if (auto* points = std::get_if<PointTiling>(&stage.work)) {
        points->threads = knob("threads");
        points->rows = knob("point_rows", points->rows);
        points->lanes = knob("lanes");
        set_team(stage, knob("team"));
        splits = knob("point_splits");
        step = int64_t{points->team} * widest_access;
      } else {
        auto& product = std::get<ProductTiling>(stage.work);
        auto& [left, right] = product.sides;
        left.tile = knob("rows");
        right.tile = knob("columns");
        left.threads = knob("row_threads", knob("row_warps"));
        right.threads = knob("column_threads", knob("column_warps"));
        product.warp_columns = std::min(std::max(knob("warp_columns"), warp_threads / left.threads), right.threads);
        product.slices = knob("slices");
        product.depth = knob("depth");
        product.buffers = knob("buffers");
        fit_copies(product);
        splits = knob("splits");
        step = int64_t{product.depth} * product.slices;
      }
      if (splits == 1) continue;
      const int64_t terms = term_count(stage), share = round_up(ceil_div(terms, splits), step);
      if (share < terms) plan.stages.push_back(split_between_blocks(stage, share, next_id++, gpu_));
    }
    return within_limits(std::move(plan));
  }
};

}  // namespace

std::shared_ptr<const Sketch> apart_sketch(std::string name, Plan plan, const Target& gpu) {
  return std::make_shared<ApartSketch>(std::move(name), std::move(plan), gpu);
}

}  // namespace nt::gpu
