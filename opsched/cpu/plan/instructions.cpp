#include "opsched/cpu/plan/instructions.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

#include "graph/expr/contraction.hpp"
#include "graph/expr/rewrite.hpp"
#include "opsched/cpu/plan/borders.hpp"

namespace nt::cpu {
namespace {

// Instructions per cycle of a recent out-of-order core, x86 or ARM: vector arithmetic, loads, and all kinds together.
constexpr double arithmetic_per_cycle = 2, loads_per_cycle = 1.7, issue_per_cycle = 4;
constexpr double accumulate_latency = 4;  ///< Cycles before a multiply-add's result can take the next one.
constexpr double loop_overhead = 3;       ///< Instructions for each trip.
constexpr double tile_overhead = 12;      ///< Cycles to set up a tile and leave its loops.
/// A limit that is nearly reached already costs a little, which also gives descent a slope to follow. These are the
/// share of the cycles spent issuing, and the cycles for each load, that are added to a reduction's step.
constexpr double issue_drag = 0.05, load_drag = 0.25;

// Instructions, or their worth in time, for an exponential, for the other polynomials and divisions, and for functions
// that first reduce their argument's range with care.
constexpr double exp_instructions = 14, slow_instructions = 20, slowest_instructions = 40;
constexpr double extreme_instructions = 3;     ///< For a maximum or minimum that keeps NaN.
constexpr double widening_instructions = 1.5;  ///< For narrow values that are loaded and made wider.

// The costs of accesses, each in plain loads.
constexpr double guarded_access = 1.2;    ///< It may lie outside its tensor.
constexpr double gathered_lane = 1.5;     ///< One lane, where lanes are evenly spaced but not side by side.
constexpr double scattered_lane = 4;      ///< One lane, whose address is computed on its own.
constexpr double assembled_member = 2.5;  ///< One member of a dot product's groups, which is shuffled into place.
/// Rows at uneven distances each need a pointer: in a register, or on the stack if there are too many.
constexpr double pointer_in_register = 1.1, pointer_on_stack = 2.2;
constexpr double conflicting_row = 1.3;    ///< The tile's rows evict each other from the first-level cache.
constexpr double spilled_value = 1.5;      ///< Likewise in stores and in other instructions.
constexpr double spilled_broadcast = 2.4;  ///< A store, a wider load, and the wait for both.

constexpr int64_t pointer_registers = 8;  ///< That loop counters and bases leave free.
/// The share of the vector registers that can hold values which a whole tile needs. The rest hold what is being
/// computed.
constexpr double holding_registers = 0.75;
/// Addresses this far apart fall into one set of the first-level cache, and so many of them fit before they conflict.
constexpr int64_t cache_way_bytes = 4096, usable_ways = 6;

double instructions_for(const ExprNode& node) {
  switch (node.op) {
    case Op::exp: return exp_instructions;
    case Op::div:
    case Op::sqrt:
    case Op::log:
    case Op::erf:
    case Op::tanh: return slow_instructions;
    case Op::sin:
    case Op::cos:
    case Op::atan:
    case Op::pow:
    case Op::rem: return slowest_instructions;
    default: return 1;
  }
}

/// Bit a is set if a value changes along axis a. The tile then computes that value once for each step along the axis.
using AxisSet = uint64_t;

struct Work {
  double arithmetic = 0;
  double loads = 0;
  double flops = 0;
};

/// The work of one expression by the axes that it changes along, with the reductions directly inside it.
struct Tally {
  std::map<AxisSet, Work> work;
  std::vector<Tally> reductions;
  AxisSet axes = 0;
  double steps = 1;
  bool across_lanes = false;
  int64_t held_operands = 0;  ///< The taps of a sliding window, whose weights all stay in registers.
};

class Counter {
 public:
  Counter(const StagePlan& stage, std::optional<Var> vector, int operand_count)
      : stage_(stage), vector_(vector), operand_count_(operand_count) {}

  Tally run(const Expr& expr) {
    tally_.axes = count(expr);
    return std::move(tally_);
  }

  /// In plain loads.
  double access_cost(const Tensor& tensor, const Indices& indices) const {
    const Index address = flatten(indices, tensor.shape);
    const double cost =
        (std::ranges::equal(indices, tensor.shape, &Index::within) ? 1 : guarded_access) * row_cost(tensor, address);
    if (stage_.dot && address.uses(stage_.group)) return group_cost(tensor, indices, cost);
    if (!vector_ || stage_.lanes == 1) return cost;
    const std::optional<int64_t> stride = address.stride(*vector_);
    if (stride == 0 || stride == 1 || is_panel(indices.back())) return cost;
    return stage_.lanes * (stride ? gathered_lane : scattered_lane);
  }

 private:
  /// A dot product's groups are one load if they lie in memory as in the register. Otherwise they are put together.
  double group_cost(const Tensor& tensor, const Indices& indices, double cost) const {
    const Index address = flatten(indices, tensor.shape);
    const std::optional<int64_t> stride = vector_ ? address.stride(*vector_) : 0;
    bool is_word = address.stride(stage_.group) == 1;
    for (size_t d = 0; d < indices.size(); ++d) {
      is_word = is_word && (!indices[d].uses(stage_.group) || indices[d].within(tensor.shape[d]));
    }
    const bool is_packed = !stride && indices.size() > 1 && is_panel(indices.rbegin()[1]);
    if (is_word && (stride == 0 || stride == stage_.group.extent || is_packed)) return cost;
    const double member = stride == 0 || stride == 1 ? cost * assembled_member : stage_.lanes * scattered_lane;
    return member * static_cast<double>(stage_.group.extent);
  }

  /// Packed operands divide the vector axis by the panel's width, which vectors never cross.
  bool is_panel(const Index& lanes) const {
    const std::vector<Term>& last = lanes.terms();
    return last.size() == 1 && last[0].compound && last[0].compound->kind == Compound::Kind::remainder &&
           last[0].compound->operand == *vector_ && last[0].compound->divisor % stage_.lanes == 0;
  }

  /// Rows at uneven distances each need a pointer, and rows a large power of two apart evict each other.
  double row_cost(const Tensor& tensor, const Index& address) const {
    double cost = 1;
    for (int a = 0; a < std::ssize(stage_.axes); ++a) {
      if (a == stage_.vector_axis || stage_.tile[a] == 1) continue;
      const std::optional<int64_t> stride = address.stride(stage_.axes[a]);
      if (!stride) {
        cost *= stage_.tile[a] > pointer_registers || slides_ ? pointer_on_stack : pointer_in_register;
      } else if (*stride != 0 && tensor.id < operand_count_) {
        const int64_t sets = cache_way_bytes / std::gcd(*stride * byte_size(tensor.type), cache_way_bytes);
        cost *= stage_.tile[a] > usable_ways * sets ? conflicting_row : 1;
      }
    }
    return cost;
  }

  /// Scales a load's cost where unrolled taps share it. A shared vector is simply loaded once. A shared broadcast is
  /// too, but is spilled to the stack until its next use.
  double sharing_cost(const Expr& load) const {
    const double unshared = unshared_loads(load);
    return slides_ ? unshared : 1 + spilled_broadcast * (1 - unshared);
  }

  /// A broadcast that may lie outside its tensor chooses its pointer once for a run of neighbouring steps.
  double border_cost(const Expr& load) const {
    if (slides_ || !innermost_ || std::ranges::equal(load->indices, load->tensor.shape, &Index::within)) return 0;
    const bool runs =
        flatten(load->indices, load->tensor.shape).stride(*innermost_) == (stage_.dot ? stage_.dot->group : 1);
    return 1 / static_cast<double>(runs ? innermost_->extent : 1);
  }

  /// The share of a window's loads that are left once unrolled taps reuse their neighbours'.
  double unshared_loads(const Expr& load) const {
    double share = 1;
    for (const Var& tap : unrolled_taps_) {
      for (const Index& index : load->indices) {
        for (size_t a = 0; a < stage_.axes.size() && index.stride(tap) == 1; ++a) {
          const int64_t step = index.stride(stage_.axes[a]).value_or(0);
          if (step <= 0 || step >= tap.extent) continue;
          share *= static_cast<double>((stage_.tile[a] - 1) * step + tap.extent) /
                   static_cast<double>(stage_.tile[a] * tap.extent);
        }
      }
    }
    return share;
  }

  /// Notes whether the term is all vectors, which lowering computes a point at a time with its loads shared.
  void enter(const Expr& reduction) {
    const auto is_vector = [&](const Expr& load) { return vector_ && uses(load, *vector_); };
    slides_ = !stage_.dot && std::ranges::all_of(find_all(reduction, Op::load), is_vector);
    int64_t unroll = stage_.reduction_unroll;
    innermost_ = reduction->axes.back();
    for (auto axis = reduction->axes.rbegin(); axis != reduction->axes.rend() && axis->extent <= unroll; ++axis) {
      unroll /= axis->extent;
      unrolled_taps_.push_back(*axis);
    }
  }

  AxisSet axes_of(const Indices& indices) const {
    AxisSet axes = 0;
    for (size_t a = 0; a < std::min<size_t>(stage_.axes.size(), 64); ++a) {
      const auto uses_axis = [&](const Index& index) { return index.uses(stage_.axes[a]); };
      if (stage_.tile[a] > 1 && std::ranges::any_of(indices, uses_axis)) axes |= AxisSet{1} << a;
    }
    return axes;
  }

  /// A choice among the cases of a fully unrolled axis is made at compile time.
  bool is_unrolled_choice(const Expr& condition) const {
    if (condition->op != Op::in_range || condition->indices[0].terms().size() != 1) return false;
    const auto axis = std::ranges::find(stage_.axes, condition->indices[0].terms()[0].var);
    const auto a = axis - stage_.axes.begin();
    return axis != stage_.axes.end() && a != stage_.vector_axis && stage_.tile[a] >= axis->extent;
  }

  AxisSet count_reduction(const Expr& expr) {
    const bool across = stage_.vector_axis < 0 && stage_.lanes > 1 && !gives_position(expr->reducer);
    Counter counter(stage_, across ? expr->axes.back() : vector_, operand_count_);
    counter.enter(expr);
    Tally inner = counter.run(expr->args[0]);
    inner.held_operands = counter.slides_ ? element_count(extents_of(counter.unrolled_taps_)) : 0;
    inner.across_lanes = across;
    for (const Var& axis : expr->axes) {
      const bool in_lanes = across && &axis == &expr->axes.back();
      inner.steps *= static_cast<double>(in_lanes ? ceil_div(axis.extent, stage_.lanes) : axis.extent);
    }
    inner.steps *= unskipped_share(stage_, expr);
    const bool fused = is_sum_of_products(expr) || stage_.is_group(expr->args[0]);
    inner.work[inner.axes].arithmetic += fused ? 0 : seeks_extreme(expr->reducer) ? extreme_instructions : 1;
    inner.work[inner.axes].flops += 1;
    return tally_.reductions.emplace_back(std::move(inner)).axes;
  }

  AxisSet count_dot(const Expr& group) {
    AxisSet axes = 0;
    for (const Expr& factor : group->args[0]->args) {
      const AxisSet own = count(factor->args[0]);
      tally_.work[own].arithmetic +=
          stage_.dot->widens && byte_size(factor->args[0].type()) == 1 ? widening_instructions : 0;
      axes |= own;
    }
    tally_.work[axes].arithmetic += stage_.dot->instructions;
    tally_.work[axes].flops += 2 * stage_.dot->group - 1;
    return axes;
  }

  AxisSet count(const Expr& expr) {
    if (expr->op == Op::constant) return 0;
    if (const auto found = seen_.find(expr->hash); found != seen_.end()) return found->second;
    if (stage_.is_group(expr)) return seen_[expr->hash] = count_dot(expr);
    if (expr->op == Op::reduce) return seen_[expr->hash] = count_reduction(expr);
    AxisSet axes = axes_of(expr->indices);
    for (const Expr& arg : expr->args) axes |= count(arg);
    if (expr->op == Op::load) {
      tally_.work[axes].loads += (access_cost(expr->tensor, expr->indices) + border_cost(expr)) * sharing_cost(expr);
    } else if (!is_unrolled_choice(expr->op == Op::select ? expr->args[0] : expr)) {
      const bool widens_load = expr->op == Op::cast && expr->args[0]->op == Op::load && slides_;
      tally_.work[axes].arithmetic +=
          widens_load ? widening_instructions * sharing_cost(expr->args[0]) : instructions_for(*expr);
      tally_.work[axes].flops += flop_count(expr->op);
    }
    return seen_[expr->hash] = axes;
  }

  const StagePlan& stage_;
  std::optional<Var> vector_;
  int operand_count_;  ///< Other tensors are scratch, whose rows are padded.
  bool slides_ = false;
  std::optional<Var> innermost_;  ///< Of the reduction whose term is being counted.
  std::vector<Var> unrolled_taps_;
  Tally tally_;
  std::unordered_map<uint64_t, AxisSet> seen_;
};

class TileCost {
 public:
  TileCost(const StagePlan& stage, const std::vector<int64_t>& size, const Target& target)
      : stage_(stage), size_(size), target_(target) {}

  double registers(AxisSet axes) const { return product(axes, stage_.lanes); }

  /// The cost of evaluating the tally once for the whole tile.
  InstructionCounts of(const Tally& tally, double stores) const {
    InstructionCounts total;
    for (const auto& [axes, work] : tally.work) {
      total.arithmetic += work.arithmetic * registers(axes);
      total.loads += work.loads * registers(axes);
      total.flops += work.flops * product(axes, 1) * (tally.across_lanes ? stage_.lanes : 1);
    }
    // Values that every point of a tile needs, as in a Winograd transform, go through the stack if they are too many.
    if (const auto shared = tally.work.begin(); stores > 0 && shared != tally.work.end()) {
      const double spills =
          spilled_value * std::max(0.0, shared->second.loads - holding_registers * target_.vector_registers);
      total.loads += spills;
      stores += spills;
      total.arithmetic += spills;
    }
    total.cycles = std::max({total.arithmetic / arithmetic_per_cycle, total.loads / loads_per_cycle, stores,
                             (total.arithmetic + total.loads + stores) / issue_per_cycle});
    for (const Tally& reduction : tally.reductions) {
      const InstructionCounts step = of(reduction, 0);
      const double unroll = std::min(static_cast<double>(stage_.reduction_unroll), reduction.steps);
      total.accumulators = registers(reduction.axes) * (reduction.across_lanes ? unroll : 1) + step.accumulators;
      total.spilled = std::max(0.0, total.accumulators + operand_registers(reduction) - target_.vector_registers);
      const double issue = (step.arithmetic + step.loads + loop_overhead / unroll) / issue_per_cycle;
      const double wait = accumulate_latency / (reduction.across_lanes ? unroll : 1);
      const double cycles = std::max({step.cycles, issue, wait}) + issue_drag * issue + load_drag * step.loads +
                            total.spilled / (reduction.held_operands > 0 ? unroll : 1);
      total.cycles += reduction.steps * cycles + tile_overhead * (reduction.across_lanes ? 2 : 1);
      total.arithmetic += reduction.steps * step.arithmetic;
      total.loads += reduction.steps * step.loads;
      total.flops += reduction.steps * step.flops;
      total.reduction_steps += reduction.steps;
    }
    return total;
  }

 private:
  double product(AxisSet axes, int lanes) const {
    double count = 1;
    for (int a = 0; a < std::min<int64_t>(std::ssize(size_), 64); ++a) {
      if ((axes >> a & 1) != 0) count *= static_cast<double>(ceil_div(size_[a], a == stage_.vector_axis ? lanes : 1));
    }
    return count;
  }

  /// Operands shared by all rows stay in registers through a step; one more register takes the others in turn.
  double operand_registers(const Tally& reduction) const {
    if (reduction.held_operands > 0) return 2 * static_cast<double>(reduction.held_operands);
    const AxisSet vector = stage_.vector_axis < 0 ? 0 : AxisSet{1} << stage_.vector_axis;
    const double products = stage_.dot && stage_.dot->instructions > 1 ? 1 : 0;  // They wait to be added.
    return 1 + products + (reduction.axes != vector && reduction.work.contains(vector) ? registers(vector) : 0);
  }

  const StagePlan& stage_;
  const std::vector<int64_t>& size_;
  const Target& target_;
};

/// Tiles are loaded while others are multiplied, so the slower of the two sets the pace.
InstructionCounts count_tile_instructions(const StagePlan& stage, const std::vector<int64_t>& region) {
  constexpr double tile_product_cycles = 16, tile_load_cycles = 12, tile_store_cycles = 16;
  const auto tiles = [](int64_t extent) { return static_cast<double>(extent) / tile_rows; };
  const double rows = tiles(std::min(stage.tile[0], region[0])), columns = tiles(std::min(stage.tile[1], region[1]));
  const double steps = tiles(element_count(extents_of(stage.body->axes)));
  const double count = tiles(region[0]) * tiles(region[1]) / (rows * columns);
  const double step_cycles = std::max(rows * columns * tile_product_cycles, (rows + columns) * tile_load_cycles);
  return {
      .cycles = count * (steps * step_cycles + rows * columns * tile_store_cycles),
      .arithmetic = count * steps * rows * columns,
      .loads = count * steps * (rows + columns),
      .flops = 2.0 * static_cast<double>(element_count(region) * element_count(extents_of(nested_axes(stage.body)))),
      .tiles = count,
      .accumulators = rows * columns,
      .reduction_steps = steps};
}

}  // namespace

InstructionCounts count_instructions(const Plan& plan, const StagePlan& stage, const std::vector<int64_t>& region,
                                     const Target& target) {
  if (stage.dot && stage.dot->takes_tiles()) return count_tile_instructions(stage, region);
  Counter counter(stage, stage.vector_axis < 0 ? std::nullopt : std::optional(stage.axes[stage.vector_axis]),
                  static_cast<int>(plan.operands.size()));
  const double store_cost = counter.access_cost(stage.tensor, stage.store);
  const Tally tally = counter.run(stage.body);

  // Each size of tile with how often it occurs, the full one first.
  std::vector<std::pair<std::vector<int64_t>, double>> variants{{{}, 1}};
  for (size_t a = 0; a < region.size(); ++a) {
    const int64_t tile = std::min(stage.tile[a], region[a]);
    const int64_t whole_tiles = region[a] / tile;
    for (size_t v = 0, before = variants.size(); v < before; ++v) {
      if (region[a] % tile != 0) {
        variants.push_back(variants[v]);
        variants.back().first.push_back(region[a] % tile);
      }
      variants[v].first.push_back(tile);
      variants[v].second *= static_cast<double>(whole_tiles);
    }
  }
  InstructionCounts total;
  for (const auto& [size, count] : variants) {
    const TileCost cost(stage, size, target);
    const InstructionCounts tile = cost.of(tally, store_cost * cost.registers(~AxisSet{0}));
    if (total.tiles == 0) {
      total = {.accumulators = tile.accumulators, .reduction_steps = tile.reduction_steps, .spilled = tile.spilled};
    }
    total.cycles += count * (tile.cycles + 1);
    total.arithmetic += count * tile.arithmetic;
    total.loads += count * tile.loads;
    total.flops += count * tile.flops;
    total.tiles += count;
  }
  return total;
}

}  // namespace nt::cpu
