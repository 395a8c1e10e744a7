#include "opsched/cpu/lower/prefetch.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace nt::cpu {
namespace {

constexpr int64_t line_bytes = 64;
/// Enough lines in flight to cover the latency of main memory, and far fewer than a first-level cache holds.
constexpr int64_t ahead_bytes = 4096;
/// A longer burst of prefetches only stalls the core.
constexpr int64_t most_lines_at_once = 64;

/// Prefetches are spread over the trips of some loops. This says which trip it is, and out of how many.
struct Turn {
  Index number;
  int64_t count = 1;

  void widen(const TileLoop& outer) {
    number = number + outer.turn * count;
    count *= outer.turns;
  }
};

/// Emits this turn's share of the `length` elements from `start`.
void prefetch_share(const TileContext& tile, const Tensor& tensor, const Index& start, int64_t length,
                    const Turn& turn) {
  const int64_t line = line_bytes / byte_size(tensor.type);
  const int64_t share = ceil_div(length, turn.count);
  for (int64_t offset = 0; offset < share && share <= most_lines_at_once * line; offset += line) {
    tile.builder.effect({.kind = Instruction::Kind::prefetch,
                         .type = tensor.type,
                         .access = {.buffer = tensor.id, .address = start + turn.number * share + offset}});
  }
}

/// A panel is what one tile reads, and packing makes it contiguous.
int64_t panel_elements(const StagePlan& stage, const Expr& reduction, const Expr& load) {
  const int64_t width = load->tensor.shape.rbegin()[uses(load, stage.group) ? 1 : 0];
  return width * element_count(extents_of(used_vars(load, nested_axes(reduction))));
}

void prefetch_weights(const TileContext& tile, const Expr& reduction, const Expr& load, const Point& start, Turn turn) {
  const Tensor& tensor = load->tensor;
  const std::optional<Access> first = tile.evaluator.locate(tensor, load->indices, start);
  if (!first) return;
  const int64_t panel = panel_elements(tile.stage, reduction, load);
  const bool whole_panel = tile.stage.prefetch == Prefetch::next_panel;
  for (const TileLoop& loop : std::views::reverse(tile.loops)) {
    if (!whole_panel || first->address.uses(loop.var)) break;
    turn.widen(loop);
  }
  const int64_t streams = tile.stage.weight_streams;
  const Index start_of_run = first->address + (whole_panel ? panel : ahead_bytes / byte_size(tensor.type)) / streams;
  for (int64_t stream = 0; stream < streams; ++stream) {
    prefetch_share(tile, tensor, start_of_run + stream * element_count(tensor.shape) / streams, panel / streams, turn);
  }
}

/// The rows of a tile are read side by side, which hides from the hardware that together they are one stream.
void prefetch_next_rows(const TileContext& tile, const Tensor& tensor, const Indices& indices, const Point& point,
                        Turn turn) {
  if (!tile.storage[tensor.id].origin.empty() || std::ranges::any_of(indices, &Index::has_lookup)) return;
  const std::optional<Access> first = tile.evaluator.locate(tensor, indices, point);
  if (!first) return;
  Index address = first->address;
  for (const TileLoop& loop : std::views::reverse(tile.loops)) {
    if (loop.axis != tile.stage.vector_axis) {
      const int64_t step = address.stride(loop.var).value_or(0);
      return step > 0 ? prefetch_share(tile, tensor, address + step, step, turn) : void();
    }
    address = substitute(address, {{loop.var, 0}});
    turn.widen(loop);
  }
}

}  // namespace

void prefetch_in_block(const TileContext& tile, const Expr& block, const Point& corner, const Index& step) {
  Point start = corner;
  for (const Var& axis : nested_axes(block)) start.bindings.emplace_back(axis, 0);
  for (const Expr& load : find_all(block, Op::load)) {
    if (tile.stage.prefetch != Prefetch::ahead || !tile.storage[load->tensor.id].packed) continue;
    if (used_vars(load, nested_axes(block)).empty()) continue;
    // A step may read less than a line, and then only the first of those that share one fetches it.
    const int64_t steps = element_count(extents_of(block->axes));
    const int64_t lines = std::max<int64_t>(1, panel_elements(tile.stage, block, load) / line_bytes);
    const int64_t sharing = std::gcd(std::max<int64_t>(1, steps / lines), block_unroll);
    if (step % sharing == 0) prefetch_weights(tile, block, load, start, {step / sharing, steps / sharing});
  }
}

void prefetch(const TileContext& tile, const Expr& reduction, const Point& corner, const Index& iteration,
              int64_t iterations) {
  const Turn turn{iteration, iterations};
  Point start = corner;
  for (const Var& axis : nested_axes(reduction)) start.bindings.emplace_back(axis, 0);
  for (const Expr& load : find_all(reduction, Op::load)) {
    const bool is_fetched_in_block = tile.stage.prefetch == Prefetch::ahead && tile.stage.has_blocks &&
                                     !used_vars(load, nested_axes(reduction->args[0])).empty();
    if (tile.stage.prefetch != Prefetch::none && tile.storage[load->tensor.id].packed && !is_fetched_in_block) {
      prefetch_weights(tile, reduction, load, start, turn);
    }
  }
  if (!tile.stage.prefetch_rows) return;
  // The next tile's window overlaps this one's, so only its last line needs fetching.
  if (reduction->axes.size() > 1) start.bindings[corner.bindings.size()].second = reduction->axes[0].count() - 1;
  for (const Expr& load : find_all(tile.stage.body, Op::load)) {
    prefetch_next_rows(tile, load->tensor, load->indices, start, turn);
  }
  prefetch_next_rows(tile, tile.stage.tensor, tile.stage.store, start, turn);
}

}  // namespace nt::cpu
