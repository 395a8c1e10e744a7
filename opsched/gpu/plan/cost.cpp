// The constants are round figures for recent NVIDIA GPUs, in one multiprocessor's cycles. They are fitted to no
// timings: they choose the default, and the learned model corrects them from the first trials.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/expr/rewrite.hpp"
#include "opsched/gpu/plan/resources.hpp"

namespace nt::gpu {
namespace {

/// Cycles to start a launch, to get a value from memory, and for a block's threads to meet.
constexpr double launch_cycles = 3500, memory_latency = 500, barrier_cycles = 40;
/// Cycles to start a block, for a step of a sum that reads only shared memory, and for a round in which a team halves
/// its partial results.
constexpr double block_start_cycles = 10, shared_step_cycles = 8, combining_round_cycles = 25;
/// A multiprocessor issues for four warps at once, and one warp about every other cycle.
constexpr double issue_width = 4, cycles_per_instruction = 2;
/// One multiprocessor's share of the second-level cache and of memory. Each fetch takes whole sectors.
constexpr double cache_bytes_per_cycle = 32, memory_bytes_per_cycle = 12, sector_bytes = 32;
constexpr double value_bytes = 4;  ///< Nearly all tensors are float32.
/// Instructions for a load with its address and guard, for a store to shared memory with its address, and for a round
/// of combining one partial result.
constexpr double load_instructions = 6, shared_store_instructions = 4, combining_instructions = 4;
/// Instructions for a thread to find its place, and for each trip of its loop over a reduction.
constexpr double point_start_instructions = 20, point_step_instructions = 2;
constexpr double product_start_instructions = 60, product_step_instructions = 6;
/// Cycles of a warp, for a tensor core's product of two fragments and for loading one.
constexpr double fragment_product_cycles = 16, fragment_load_cycles = 4;
/// The share of a thread's loads that each further row repeats. Rows share the weights, and the overlap of their
/// windows.
constexpr double loads_of_further_row = 0.3;
/// The share of a window's loads that miss the first-level cache, since neighbouring threads read the same rows.
constexpr double window_misses = 0.4;
constexpr double loads_in_flight = 8;  ///< Of one thread, whose latencies overlap.
/// Rounds of combining that a warp's shuffles do, and that one pass through shared memory does.
constexpr double rounds_in_warp = 5, rounds_between_barriers = 4;
constexpr double most_resident_threads = 2048, most_resident_blocks = 32, multiprocessor_shared_bytes = 96 << 10;
/// Of the bounds that are not the greatest, the share that is not hidden behind it.
constexpr double imperfect_overlap = 0.25;
constexpr size_t described_launches = 3;

/// Of one block.
struct Work {
  double instructions = 0;  ///< Of one thread.
  double shared_cycles = 0;
  double cache_bytes = 0;
  double stalls = 0;  ///< Cycles for which a block that is alone would wait.
  double barriers = 0;
};

double real(int64_t value) { return static_cast<double>(value); }

double typical_flops(const Expr& expr) { return flop_count(depends_on_sizes(expr) ? Resizer::typical()(expr) : expr); }

/// Those outside reductions.
double load_count(const Expr& expr, const std::vector<int>& in_shared) {
  double count = 0;
  visit(expr, [&](const Expr& node) {
    if (node->op == Op::load) count += std::ranges::count(in_shared, node->tensor.id) == 0 ? 1 : 0;
    return node->op != Op::reduce;
  });
  return count;
}

void add_points(Work& work, const StagePlan& stage, const std::vector<int>& in_shared) {
  const PointTiling& tiling = *stage.points();
  const Expr reduction = tiled_reduction(stage.body);
  const int teams = tiling.threads / tiling.team, columns = tiling.along_terms ? 1 : tiling.lanes;
  const double passes =
      stage.block_rows == 0 ? 1 : real(ceil_div(stage.block_rows * tile_counts(stage)[1].typical(), teams));
  const double loads = load_count(stage.body, in_shared), points = tiling.rows * columns;
  const double all_flops = typical_flops(stage.body), reduced_flops = reduction ? typical_flops(reduction) : 0;
  // A transform's rows share their loads and most of their sums.
  const double distinct_rows = loads > tiling.rows && tiling.rows == stage.axes[1].extent ? 1 : tiling.rows;
  double instructions = point_start_instructions +
                        distinct_rows * (columns * (all_flops - reduced_flops) + loads * load_instructions) +
                        tiling.rows * load_instructions;
  double bytes = value_bytes * teams * (points + loads * distinct_rows * columns),
         stalls = loads > 0 ? memory_latency : 0;
  if (reduction) {
    const Expr& term = reduction->args[0];
    const double steps =
        real(ceil_div(reduction->axes[0].typical(), int64_t{tiling.team} * (tiling.along_terms ? tiling.lanes : 1)));
    const double term_loads = load_count(term, in_shared) * (1 + loads_of_further_row * (tiling.rows - 1));
    instructions += steps * (tiling.rows * tiling.lanes * std::max(typical_flops(term), 1.0) +
                             term_loads * load_instructions + point_step_instructions);
    const double run_bytes = value_bytes * tiling.lanes * (tiling.along_terms ? tiling.team : teams);
    const double first_level_misses = uses(term, stage.axes[1]) && !tiling.along_terms ? window_misses : 1;
    bytes += steps * term_loads * tiling.threads * value_bytes * tiling.lanes *
             std::max(sector_bytes / run_bytes, 1.0) * first_level_misses;
    stalls += term_loads > 0 ? std::ceil(steps / loads_in_flight) * memory_latency : steps * shared_step_cycles;
    const double rounds = std::log2(tiling.team), in_warp = tiling.shuffles && tiling.along_terms ? rounds_in_warp : 0;
    instructions += points * combining_instructions * rounds;
    stalls += combining_round_cycles * rounds;
    work.barriers += passes * 2 * std::ceil(std::max(rounds - in_warp, 0.0) / rounds_between_barriers);
  }
  work.instructions += passes * instructions;
  work.cache_bytes += passes * bytes;
  work.stalls += passes * stalls;
}

void add_product(Work& work, const StagePlan& stage, const std::vector<int>& in_shared) {
  const ProductTiling& tiling = *stage.product();
  const Expr reduction = tiled_reduction(stage.body);
  const int depth = tiling.depth * tiling.slices;
  const double threads = tiling.threads(), warps = std::ceil(threads / warp_threads);
  const double tiles = tiling.sides[0].tile * tiling.sides[1].tile;
  double instructions =
      product_step_instructions + (tiling.uses_tensor_cores()
                                       ? tiles * fragment_product_cycles * tiling.depth / tiling.fragment_depth()
                                       : tiles * tiling.depth);
  double shared_cycles = 0, bytes = 0;
  for (int s = 0; s < 2; ++s) {
    const ProductSide& side = tiling.sides[s];
    const double width = side.along_depth ? widest_access : std::gcd(side.tile, widest_access);
    const double reads =
        real(side.tile) * tiling.depth / (tiling.uses_tensor_cores() ? tiling.fragment_depth() : width);
    const double in_warp = s == 1 ? tiling.warp_columns : std::min(side.threads, warp_threads / tiling.warp_columns);
    shared_cycles += warps * reads *
                     (tiling.uses_tensor_cores() ? fragment_load_cycles
                                                 : std::max({1.0, width / 2, in_warp * width / warp_threads}));
    const double elements = real(tiling.span(s)) * depth, copies = std::ceil(elements / side.lanes / threads);
    instructions += reads * (tiling.uses_tensor_cores() ? fragment_load_cycles : 1) +
                    copies * (load_instructions + shared_store_instructions + side.lanes);
    shared_cycles += elements / warp_threads;
    const double run_bytes = value_bytes * (side.along_depth ? depth : tiling.span(s));
    bytes += value_bytes * elements * load_count(reduction->args[0]->args[s], in_shared) *
             std::max(sector_bytes / run_bytes, 1.0);
  }
  const double passes = stage.block_rows == 0 ? 1 : real(tile_counts(stage)[1].typical());
  const double steps = passes * real(ceil_div(reduction->axes[0].typical(), depth));
  const double points = passes * tiling.span(0) * tiling.span(1), loads = load_count(stage.body, in_shared);
  const double epilogue = typical_flops(stage.body) - typical_flops(reduction) + 2 * (1 + loads) + tiling.slices;
  work.instructions += steps * instructions + points / threads * epilogue + product_start_instructions;
  work.shared_cycles += steps * shared_cycles + (tiling.stages_sums() ? 2 * points * tiling.slices / warp_threads : 0);
  work.cache_bytes += steps * bytes + value_bytes * points * (1 + loads);
  // The next tiles are fetched while these are multiplied.
  work.stalls +=
      steps * std::max(memory_latency - instructions * cycles_per_instruction, 0.0) + passes * memory_latency;
  work.barriers += steps * (3 - tiling.buffers);
}

/// Of the tensors that the launch reads or writes outside shared memory.
double memory_bytes(const LaunchPlan& launch, const std::vector<int>& in_shared) {
  std::vector<Tensor> tensors{launch.members.back().stage->tensor};
  for (const LaunchPlan::Member& member : launch.members) {
    visit(member.stage->body, [&](const Expr& node) {
      const bool is_new = node->op == Op::load && std::ranges::count(tensors, node->tensor) == 0;
      if (is_new && std::ranges::count(in_shared, node->tensor.id) == 0 && !has_lookup(node))
        tensors.push_back(node->tensor);
      return true;
    });
  }
  double bytes = 0;
  for (const Tensor& tensor : tensors) bytes += real(typical_count(tensor.shape) * byte_size(tensor.type));
  return bytes;
}

/// The cycles, and then the features.
std::vector<double> rate_launch(const LaunchPlan& launch, const Target& gpu) {
  Work work;
  std::vector<int> in_shared;
  double registers = 0;
  ProductTiling product{.slices = 0};
  PointTiling points{.threads = 0};
  for (const LaunchPlan::Member& member : launch.members) {
    const StagePlan& stage = *member.stage;
    (stage.points() ? add_points : add_product)(work, stage, in_shared);
    if (stage.product()) product = *stage.product();
    if (stage.points() && stage.points()->team >= points.team) points = *stage.points();
    registers = std::max<double>(registers, register_need(stage));
    if (stage.place) in_shared.push_back(stage.tensor.id);
  }
  work.barriers += real(std::ssize(in_shared));
  const StagePlan& last = *launch.members.back().stage;
  const double threads = last.threads(), blocks = real(std::max<int64_t>(block_count(last).typical(), 1));
  const double idle_blocks = std::max(real(launched_blocks(last)) - blocks, 0.0);
  const double warps = std::ceil(threads / warp_threads), each = std::ceil(blocks / gpu.multiprocessors);
  const double resident =
      std::max(1.0, std::floor(std::min({most_resident_blocks, most_resident_threads / threads,
                                         gpu.block_registers / (threads * registers),
                                         multiprocessor_shared_bytes / real(launch.shared_bytes + 1)})));
  const double bounds[] = {each * (work.instructions * warps / issue_width + block_start_cycles),
                           each * work.shared_cycles, each * work.cache_bytes / cache_bytes_per_cycle,
                           memory_bytes(launch, in_shared) / (memory_bytes_per_cycle * gpu.multiprocessors),
                           std::ceil(each / resident) * (work.instructions * cycles_per_instruction + work.stalls +
                                                         work.barriers * barrier_cycles)};
  double cycles = launch_cycles + idle_blocks / gpu.multiprocessors * block_start_cycles +
                  (1 - imperfect_overlap) * std::ranges::max(bounds);
  for (const double bound : bounds) cycles += imperfect_overlap * bound;

  std::vector<double> values{cycles,
                             threads,
                             blocks,
                             blocks / (each * gpu.multiprocessors),
                             resident,
                             registers,
                             real(launch.shared_bytes),
                             work.instructions,
                             work.barriers};
  for (const double bound : bounds) values.push_back(bound / cycles);
  for (const int value :
       {last.block_rows, product.sides[0].tile, product.sides[1].tile, product.span(0), product.span(1),
        product.warp_columns, product.slices, product.depth, product.buffers,
        product.uses_tensor_cores() ? product.fragment_depth() : 0, points.rows, points.lanes, points.team}) {
    values.push_back(value);
  }
  return values;
}

}  // namespace

PlanCost estimate_cost(const Plan& plan, const Target& gpu) {
  PlanCost cost;
  for (const StagePlan& stage : plan.stages) {
    cost.flops += real(typical_count(extents_of(stage.axes))) * typical_flops(stage.body) /
                  (stage.points() && stage.points()->rows == stage.axes[1].extent && !tiled_reduction(stage.body)
                       ? stage.points()->rows
                       : 1);
  }
  std::vector<std::vector<double>> launches;
  for (const LaunchPlan& launch : plan_launches(plan))
    cost.cycles += launches.emplace_back(rate_launch(launch, gpu))[0];
  cost.features = {static_cast<float>(launches.size()), static_cast<float>(cost.flops / cost.cycles)};
  std::ranges::sort(launches, std::greater());
  launches.resize(described_launches, std::vector<double>(launches[0].size()));
  for (const std::vector<double>& values : launches)
    cost.features.insert(cost.features.end(), values.begin(), values.end());
  return cost;
}

}  // namespace nt::gpu
