#include "opsched/gpu/plan/resources.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>

#include "graph/expr/rewrite.hpp"

namespace nt::gpu {
namespace {

constexpr int64_t fragment_alignment = 32;
/// For addresses, guards and an epilogue's values.
constexpr int base_registers = 32;
constexpr int64_t blocks_to_fill_a_device = 512;

int64_t scratch_bytes(const StagePlan& stage) {
  if (const PointTiling* points = stage.points()) {
    const int combined_in_warp = points->shuffles && points->along_terms ? warp_threads : 1;
    if (points->team <= combined_in_warp) return 0;
    return shared_footprint(DType::f32, {points->rows, points->along_terms ? 1 : points->lanes, points->threads});
  }
  const ProductTiling& product = *stage.product();
  const int64_t factors = shared_footprint(product.tile_type(), factor_tile_shape(product, 0)) +
                          shared_footprint(product.tile_type(), factor_tile_shape(product, 1));
  return std::max(factors, product.stages_sums() ? shared_footprint(DType::f32, sum_tile_shape(product)) : 0);
}

/// A result's memory is used again once its last reader is done.
void place_in_shared(LaunchPlan& launch) {
  struct Taken {
    int64_t end;
    size_t last_member;
  };
  std::map<int64_t, Taken> taken;
  const auto take = [&](int64_t bytes, size_t last_member) {
    int64_t offset = 0;
    for (auto next = taken.begin(); next != taken.end() && next->first - offset < bytes; ++next) {
      offset = next->second.end;
    }
    if (bytes > 0) taken[offset] = {offset + bytes, last_member};
    launch.shared_bytes = std::max(launch.shared_bytes, offset + bytes);
    return offset;
  };
  std::map<int, size_t> last_reader;
  for (size_t i = 1; i < launch.members.size(); ++i) {
    for (const int id : loaded_tensors(launch.members[i].stage->body)) last_reader[id] = i;
  }
  for (size_t i = 0; i < launch.members.size(); ++i) {
    auto& [stage, result, scratch] = launch.members[i];
    std::erase_if(taken, [&](const auto& entry) { return entry.second.last_member < i; });
    if (stage->place) {
      result = take(shared_footprint(stage->tensor.type, {stage->block_rows, stage->axes[2].extent}),
                    last_reader[stage->tensor.id]);
    }
    scratch = take(scratch_bytes(*stage), i);
  }
}

}  // namespace

Shape factor_tile_shape(const ProductTiling& tiling, int side) {
  const int depth = tiling.depth * tiling.slices;
  const int padding = 16 / byte_size(tiling.tile_type());
  if (tiling.sides[side].along_depth) return {tiling.buffers, tiling.span(side), depth + padding};
  return {tiling.buffers, depth, tiling.span(side) + (tiling.uses_tensor_cores() ? 8 : padding)};
}

Shape sum_tile_shape(const ProductTiling& tiling) { return {tiling.slices, tiling.span(0), tiling.span(1) + 4}; }

int64_t shared_footprint(DType type, const Shape& shape) {
  return round_up(capacity_of(shape) * byte_size(type), fragment_alignment);
}

int register_need(const StagePlan& stage) {
  if (const PointTiling* points = stage.points()) return base_registers + 2 * points->rows * points->lanes;
  const ProductTiling& product = *stage.product();
  int need = base_registers + product.sides[0].tile * product.sides[1].tile * (product.uses_tensor_cores() ? 8 : 1);
  for (int side = 0; side < 2; ++side) {
    const int lanes = product.sides[side].lanes;
    const int64_t copies =
        ceil_div(int64_t{product.span(side)} * product.depth * product.slices / lanes, product.threads());
    need += 4 * product.sides[side].tile + static_cast<int>(copies) * (lanes + 2);
  }
  return need;
}

std::array<Extent, 2> tile_counts(const StagePlan& stage) {
  const Extent rows = stage.axes[1].count(), columns = stage.axes[2].count();
  if (const ProductTiling* product = stage.product()) {
    return {ceil_div(rows, product->span(0)), ceil_div(columns, product->span(1))};
  }
  const PointTiling& points = *stage.points();
  return {ceil_div(rows, points.rows), points.along_terms ? columns : columns / points.lanes};
}

Extent block_count(const StagePlan& stage) {
  const Extent batch = stage.axes[0].count();
  if (stage.block_rows > 0) return batch * ceil_div(stage.axes[1].count(), stage.block_rows);
  const auto [rows, columns] = tile_counts(stage);
  const PointTiling* points = stage.points();
  return ceil_div(batch * rows * columns, points ? points->threads / points->team : 1);
}

int64_t launched_blocks(const StagePlan& stage) {
  const Extent blocks = block_count(stage);
  return std::min(blocks.capacity(), std::max(2 * blocks.typical(), blocks_to_fill_a_device));
}

std::vector<LaunchPlan> plan_launches(const Plan& plan) {
  std::vector<LaunchPlan> launches(1);
  for (const StagePlan& stage : plan.stages) {
    launches.back().members.push_back({&stage});
    if (stage.place) continue;
    place_in_shared(launches.back());
    launches.emplace_back();
  }
  launches.pop_back();
  return launches;
}

std::string broken_limit(const Plan& plan, const Target& gpu) {
  for (const StagePlan& stage : plan.stages) {
    const int threads = stage.threads();
    if (threads > gpu.block_threads) {
      return fmt::format("a block has {} threads, and the device allows {}", threads, gpu.block_threads);
    }
    const int allowed = std::min(gpu.thread_registers, gpu.block_registers / threads);
    if (const int need = register_need(stage); need > allowed) {
      return fmt::format("a thread needs about {} registers, and the device allows {}", need, allowed);
    }
    if (launched_blocks(stage) > std::numeric_limits<int32_t>::max()) return "there are too many blocks";
  }
  for (const LaunchPlan& launch : plan_launches(plan)) {
    if (launch.shared_bytes <= gpu.shared_bytes) continue;
    return fmt::format("a block needs {} bytes of shared memory, and the device allows {}", launch.shared_bytes,
                       gpu.shared_bytes);
  }
  return {};
}

}  // namespace nt::gpu
