#include "opsched/cpu/lower/lower.hpp"

#include <algorithm>
#include <numeric>

#include "graph/base/error.hpp"
#include "opsched/cpu/lower/attention_weights.hpp"
#include "opsched/cpu/lower/detour.hpp"
#include "opsched/cpu/lower/matrix_tiles.hpp"
#include "opsched/cpu/lower/pieces.hpp"
#include "opsched/cpu/lower/tile.hpp"
#include "opsched/cpu/lower/walk.hpp"

namespace nt::cpu {
namespace {

/// Rows this far apart fall into few cache sets, so scratch rows get one more line.
constexpr int64_t conflicting_stride_bytes = 1024;

/// The blocks into which a parallel loop cuts its axis.
struct Blocks {
  Extent count;
  int64_t span = 0;       ///< The most points in one.
  bool are_even = false;  ///< They share the axis evenly, whatever its length. Otherwise each but the last has `span`.
};

Blocks blocks_of(const StagePlan& stage, const Loop& loop) {
  const Var& axis = stage.axes[loop.axis];
  if (loop.unit == 0 || loop.step == loop.unit) return {ceil_div(axis.count(), loop.step), loop.step};
  const int64_t parts = ceil_div(axis.typical(), loop.step);
  const int64_t span =
      std::min(block_stretch * loop.step, ceil_div(ceil_div(axis.extent, loop.unit), parts) * loop.unit);
  return {smaller(ceil_div(axis.count(), loop.unit), ceil_div(axis.count(), parts * span) * parts), span, true};
}

class Lowering {
 public:
  explicit Lowering(const Plan& plan) : plan_(plan) {}

  Program run() {
    const std::vector<std::string> names = plan_.tensor_names();
    for (const Operand& operand : plan_.operands) {
      const Tensor& tensor = operand.tensor;
      program_.buffers.push_back({names[tensor.id], tensor.type, Buffer::Home::input, tensor.id});
      storage_.push_back({.strides = strides_of(tensor.shape), .packed = operand.packing.has_value()});
    }
    for (const StagePlan& stage : plan_.stages) {
      program_.buffers.push_back({stage.name, stage.tensor.type, Buffer::Home::output, std::ssize(plan_.operands)});
      storage_.push_back({.strides = strides_of(stage.tensor.shape)});
    }
    program_.sizes = plan_.sizes_operand();
    for (int s = 0; s < std::ssize(plan_.stages); ++s) {
      if (!plan_.stages[s].place) lower_phase(s);
    }
    return std::move(program_);
  }

 private:
  void allocate(const Tensor& tensor, const std::vector<int64_t>& shape, Buffer::Home home, int64_t& used) {
    const int64_t bytes = byte_size(tensor.type);
    Storage& storage = storage_[tensor.id];
    int64_t size = 1;
    for (size_t d = shape.size(); d-- > 0; size *= shape[d]) {
      if (home == Buffer::Home::scratch && shape[d] > 1 && size * bytes % conflicting_stride_bytes == 0) {
        size += runtime::buffer_alignment / bytes;
      }
      storage.strides[d] = size;
    }
    storage.has_slack = true;
    program_.buffers[tensor.id].home = home;
    program_.buffers[tensor.id].position = used;
    int widest = 1;
    for (const StagePlan& stage : plan_.stages) widest = std::max(widest, stage.lanes);
    used += round_up((size + widest) * bytes, runtime::buffer_alignment);
  }

  void lower_phase(int s) {
    const StagePlan& stage = plan_.stages[s];
    if (&stage != &plan_.stages.back()) {
      allocate(stage.tensor, capacities(stage.tensor.shape), Buffer::Home::workspace, program_.workspace_bytes);
    }
    Shape trips;
    for (const Loop& loop : stage.loops) {
      if (loop.parallel) trips.push_back(blocks_of(stage, loop).count);
    }
    const Var item = fresh_var(size_of(trips));
    builder_ = {};
    parallel_ = unflatten(item, trips);
    scratch_used_ = 0;
    lower_region(s, whole_box(stage));
    program_.scratch_bytes = std::max(program_.scratch_bytes, scratch_used_);
    program_.phases.push_back(builder_.finish(item));
  }

  /// Computes the part of a box that lies inside the stage's axes.
  void lower_region(int s, const Box& box) {
    std::vector<Walk> walks;
    std::vector<Condition> not_empty;
    for (size_t a = 0; a < box.size(); ++a) {
      const Walk& walk = walks.emplace_back(walk_over(builder_, plan_.stages[s].axes[a], box[a]));
      if (walk.may_be_empty) not_empty.push_back({walk.count - 1, walk.span, 0});
    }
    builder_.branch(not_empty, [&] { lower_loops(s, 0, walks, {}); });
  }

  void lower_producers(int host, size_t depth, const std::vector<Walk>& walks) {
    std::vector<Box> boxes;
    for (int s = 0; s < host; ++s) {
      const StagePlan& producer = plan_.stages[s];
      if (!producer.place || producer.place->stage != host || producer.place->depth != depth) continue;
      if (boxes.empty()) {
        Box here;
        for (const Walk& walk : walks) here.push_back(walk.rest());
        boxes = required_boxes(plan_, host, here);
      }
      std::vector<int64_t> shape;
      for (const Interval& interval : boxes[s]) {
        storage_[producer.tensor.id].origin.push_back(interval.start);
        shape.push_back(interval.extent);
      }
      if (!shape.empty() && producer.axes.back().varies()) {
        shape.back() = round_up(shape.back(), runtime::buffer_alignment / byte_size(producer.tensor.type));
      }
      allocate(producer.tensor, shape, Buffer::Home::scratch, scratch_used_);
      lower_region(s, boxes[s]);
    }
  }

  void lower_loops(int s, size_t depth, std::vector<Walk> walks, std::vector<TileLoop> loops) {
    const StagePlan& stage = plan_.stages[s];
    lower_producers(s, depth, walks);
    if (depth == stage.loops.size()) return lower_tiles(stage, walks, {}, loops);

    const Loop& loop = stage.loops[depth];
    Walk& walk = walks[loop.axis];
    const auto body = [&] { lower_loops(s, depth + 1, walks, loops); };
    if (const Blocks blocks = loop.parallel ? blocks_of(stage, loop) : Blocks(); blocks.are_even) {
      const Extent units = ceil_div(stage.axes[loop.axis].count(), loop.unit);
      const Index block = builder_.clamp(parallel_[depth], blocks.count.most() - 1);
      const auto start_of = [&](const Index& number) {
        return builder_.clamp(number * units / blocks.count, units.most()) * loop.unit;
      };
      const Index start = start_of(block);
      walk.count = builder_.clamp(builder_.least(start_of(block + 1), walk.count) - start, blocks.span);
      walk.start = start;
      walk.span = blocks.span;
      walk.usual = loop.step;
      walk.grain = std::gcd(walk.grain, loop.unit);
      walk.stepped = true;
      return body();
    }
    Var var = fresh_var(ceil_div(walk.span, loop.step));
    ensure(var.extent == 1 || !walk.stepped || walk.span % loop.step == 0, "a loop's step does not divide the last");
    Index count = var.extent;
    if (loop.parallel) {
      ensure(!stage.place && !walk.stepped && depth < parallel_.size(), "a parallel loop is not outermost");
      var = builder_.clamp(parallel_[depth], var.extent - 1).as_var().value_or(var);
    } else if (var.extent > 1 && !walk.always_whole(walk.span)) {
      count = builder_.clamp((walk.count - walk.offset + loop.step - 1) / loop.step, var.extent);
    }
    if (var.extent > 1) {
      walk.offset = walk.offset + Index(var) * loop.step;
      walk.span = loop.step;
      walk.stepped = true;
      // A run that is shorter than a typical one must get through all the turns too.
      loops.push_back({var, loop.axis, ceil_div(walk.usual, loop.step * (walk.varies() ? block_stretch : 1)), var});
      walk.usual = std::min(walk.usual, loop.step);
    }
    const auto trip = [&] {
      if (var.extent > 1 && walk.varies()) loops.back().turn = builder_.clamp(var, loops.back().turns - 1);
      body();
    };
    loop.parallel ? trip() : builder_.loop(var, count, trip);
  }

  /// Branches, axis by axis, to a tile of each size that occurs, so that every tile's code is straight and exact.
  void lower_tiles(const StagePlan& stage, const std::vector<Walk>& walks, const Box& tile,
                   const std::vector<TileLoop>& loops) {
    if (tile.size() == walks.size() && stage.dot && stage.dot->takes_tiles()) {
      program_.uses_tile_registers = true;
      return lower_matrix_tiles(builder_, storage_, stage, tile);
    }
    if (tile.size() == walks.size()) {
      return unless_detoured(builder_, storage_, stage, tile, [&] {
        for_piece_of_tile(builder_, stage, tile, [&](const StagePlan& piece, const Box& part) {
          lower_tile(builder_, storage_, piece, part, loops);
        });
      });
    }
    const Walk& walk = walks[tile.size()];
    ensure(walk.span <= stage.tile[tile.size()], "an axis has no loop that steps by its tile");
    const int lanes = std::ssize(tile) == stage.vector_axis ? stage.lanes : 1;
    for_each_tile_size(builder_, walk, lanes, [&](const Interval& part) {
      Box inner = tile;
      inner.push_back(part);
      lower_tiles(stage, walks, inner, loops);
    });
  }

  const Plan& plan_;
  Program program_;
  std::vector<Storage> storage_;
  BlockBuilder builder_;
  Indices parallel_;  ///< The parallel loops' indices, from the work item's number.
  int64_t scratch_used_ = 0;
};

}  // namespace

Program lower(const Plan& plan) { return Lowering(with_flushed_attention_weights(plan)).run(); }

runtime::KernelInfo kernel_info(const Program& program, const std::string& symbol) {
  runtime::KernelInfo info{symbol, {}, program.workspace_bytes, program.scratch_bytes};
  for (const Phase& phase : program.phases) {
    info.phase_items.push_back(phase.item.extent);
    if (program.sizes >= 0) info.phase_counts.push_back(to_formula(phase.item.count()));
  }
  return info;
}

}  // namespace nt::cpu
