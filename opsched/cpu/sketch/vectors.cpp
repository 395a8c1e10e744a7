#include "opsched/cpu/sketch/vectors.hpp"

#include <algorithm>
#include <bit>

namespace nt::cpu {
namespace {

/// Narrower vectors than this many bytes are not a register on any target.
constexpr int narrowest_vector_bytes = 16;
/// In cycles: a load of one vector, and each lane of one whose lanes are not side by side.
constexpr double plain_load_cost = 0.5, gathered_lane_cost = 1.5;

}  // namespace

bool is_vector_friendly(const Expr& load, const Var& var) {
  const std::optional<int64_t> stride = memory_stride(load, var);
  return stride == 0 || stride == 1;
}

int lanes_for(const PlainStage& stage, int64_t extent, const Target& target) {
  const int widest = std::max(4, byte_size(stage.tensor.type));
  const auto needed = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(extent)));
  return static_cast<int>(std::clamp<int64_t>(needed, narrowest_vector_bytes / widest, target.vector_bytes / widest));
}

int choose_vector_axis(const PlainStage& stage, const Target& target, const std::function<double(const Expr&)>& reuse) {
  // Loads inside a reduction are run many times for each of the others.
  std::vector<std::pair<Expr, double>> loads;
  double runs = 1;
  visit(stage.body, [&](const Expr& node) {
    if (node->op == Op::load) loads.emplace_back(node, 1);
    if (node->op != Op::reduce) return true;
    const auto steps = static_cast<double>(typical_count(extents_of(node->axes)));
    for (const Expr& load : find_all(node, Op::load)) loads.emplace_back(load, steps);
    runs += steps;
    return false;
  });
  const Index store = flatten(stage.store, stage.tensor.shape);
  int best = -1;
  double least = 0;
  for (int a = 0; a < std::ssize(stage.axes); ++a) {
    const Var& axis = stage.axes[a];
    if (axis.extent == 1 || !store.stride(axis)) continue;
    const int lanes = lanes_for(stage, axis.extent, target);
    double cost = runs + (store.stride(axis) == 1 ? 1 : gathered_lane_cost * lanes);
    for (const auto& [load, times] : loads) {
      cost += times * (plain_load_cost +
                       (is_vector_friendly(load, axis) ? 0 : gathered_lane_cost * lanes / (reuse ? reuse(load) : 1)));
    }
    cost *= static_cast<double>(ceil_div(axis.typical(), lanes)) / static_cast<double>(axis.typical());
    if (best < 0 || cost <= least) std::tie(best, least) = std::pair(a, cost);
  }
  return best;
}

void vectorize(StagePlan& stage, const Target& target, int64_t vectors) {
  stage.vector_axis = choose_vector_axis(stage, target);
  if (stage.vector_axis < 0) return;
  stage.lanes = lanes_for(stage, stage.axes[stage.vector_axis].extent, target);
  stage.tile[stage.vector_axis] = vectors * stage.lanes;
}

bool vectorize_reduction(StagePlan& stage, const Target& target) {
  int64_t extent = 0;
  for (const Expr& reduction : reductions_in(stage.body)) {
    const Var& last = reduction->axes.back();
    const auto friendly = [&](const Expr& load) { return is_vector_friendly(load, last); };
    if (gives_position(reduction->reducer)) return false;
    if (!std::ranges::all_of(find_all(reduction, Op::load), friendly)) return false;
    extent = std::max(extent, last.extent);
  }
  if (extent > 0) stage.lanes = lanes_for(stage, extent, target);
  return extent > 0;
}

void unroll_rows(StagePlan& stage, int64_t rows) {
  const auto last = std::ranges::find_if(stage.axes.rbegin(), stage.axes.rend(), [](Var v) { return v.extent > 1; });
  if (last != stage.axes.rend()) stage.tile[stage.axes.rend() - last - 1] = rows;
}

void add_tile_loops(StagePlan& stage) {
  for (int a = 0; a < std::ssize(stage.axes); ++a) {
    if (a != stage.vector_axis && stage.tile[a] < stage.axes[a].extent) stage.loops.push_back({a, stage.tile[a]});
  }
  if (stage.vector_axis >= 0) stage.loops.push_back({stage.vector_axis, stage.tile[stage.vector_axis]});
}

void add_parallel_loops(StagePlan& stage, int64_t grain) {
  int64_t inner = typical_count(extents_of(stage.axes));
  for (int a = 0; a < std::ssize(stage.axes); ++a) {
    const Var& axis = stage.axes[a];
    const int64_t extent = axis.typical();
    const int64_t step =
        round_up(inner <= grain ? extent : std::max<int64_t>(grain / (inner / extent), 1), stage.tile[a]);
    // An axis that is short in a typical run may be long in another.
    if (step < extent || axis.varies()) stage.loops.push_back({a, step, true, axis.varies() ? stage.tile[a] : 0});
    inner = inner / extent * std::min(step, extent);
  }
}

}  // namespace nt::cpu
