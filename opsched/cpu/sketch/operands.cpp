#include "opsched/cpu/sketch/operands.hpp"

#include <algorithm>
#include <numeric>

#include "graph/expr/rewrite.hpp"

namespace nt::cpu {
namespace {

/// A core follows this many streams faster than one. More gain nothing.
constexpr int64_t most_streams = 4;
/// Shorter streams end before the hardware has followed them far.
constexpr int64_t least_streamed_bytes = 128 << 10;

}  // namespace

Expr pack_operand(Operand& operand, const Expr& original, const StagePlan& stage, const Expr& reduction) {
  const Var& column = stage.axes[stage.vector_axis];
  const int64_t width = stage.tile[stage.vector_axis];
  const Var panel = fresh_var(ceil_div(column.extent, width));
  const Var lane = fresh_var(width);
  std::vector<Var> axes = used_vars(original, stage.axes);
  std::erase(axes, column);
  axes.push_back(panel);
  for (const Var& axis : used_vars(original, nested_axes(reduction))) axes.push_back(axis);
  axes.insert(std::ranges::find(axes, stage.group), lane);

  const Tensor source{0, original.type(), original->tensor.shape};
  const Index position = Index(panel) * width + lane;
  const Stage unpacked{{0, source.type, {column.extent}}, {column}, load(source, original->indices, original->args[0])};
  const Expr element = inline_load(unpacked, load(unpacked.tensor, {position}));
  operand.packing = Task{"pack", {{source, true}}, {{{1, source.type, extents_of(axes)}, axes, element}}};
  operand.tensor.shape = extents_of(axes);
  const Bindings split{{panel, Index(column) / width}, {lane, Index(column) % width}};
  return load(operand.tensor, substitute(to_indices(axes), split));
}

std::vector<int64_t> stream_counts(const Tensor& weights, int64_t steps) {
  std::vector<int64_t> counts{1};
  if (element_count(weights.shape) * byte_size(weights.type) < least_streamed_bytes) return counts;
  while (counts.back() < most_streams && steps % (2 * counts.back()) == 0) counts.push_back(2 * counts.back());
  return counts;
}

void deal_into_streams(StagePlan& stage, Operand& operand, Var whole) {
  const int64_t streams = stage.weight_streams;
  if (streams == 1) return;
  Stage& packed = operand.packing->stages.back();
  const Var stream = fresh_var(streams);
  const auto dimension = std::ranges::find(packed.axes, whole) - packed.axes.begin();
  const Var steps = packed.axes[dimension] = fresh_var(whole.extent / streams);
  packed.body = substitute(packed.body, {{whole, Index(steps) * streams + stream}});
  packed.axes.insert(packed.axes.begin(), stream);
  operand.tensor.shape = packed.tensor.shape = extents_of(packed.axes);
  stage.body = rewrite(stage.body, [&](const Expr& node) {
    if (node->op != Op::load || node->tensor.id != operand.tensor.id) return node;
    Indices at = node->indices;
    const Index step = at[dimension];
    at[dimension] = step / streams;
    at.insert(at.begin(), step % streams);
    return load(operand.tensor, at);
  });
}

std::pair<Stage, Expr> copy_operand(int id, const Expr& original, const std::vector<Var>& order) {
  const std::vector<Var> vars = used_vars(original, order);
  const Tensor& source = original->tensor;
  if (capacity_of(extents_of(vars)) <= capacity_of(source.shape)) {
    const Stage copy =
        make_stage(id, extents_of(vars), [&](const Indices& at) { return substitute(original, bind_vars(vars, at)); });
    return {copy, load(copy.tensor, to_indices(vars))};
  }
  // Windows overlap, so the copy keeps the source's dimensions, widened by the padding.
  std::vector<int> dimensions(source.rank());
  std::iota(dimensions.begin(), dimensions.end(), 0);
  std::ranges::stable_partition(dimensions, [&](int d) { return !original->indices[d].uses(vars.back()); });
  Shape shape;
  Indices indices;
  for (const int d : dimensions) {
    const Index& index = original->indices[d];
    shape.push_back(larger(index.highest() - index.lowest() + 1, 0));
    indices.push_back(index - index.lowest());
  }
  const Stage copy = make_stage(id, shape, [&](const Indices& at) {
    Indices from(at.size());
    for (size_t i = 0; i < at.size(); ++i) from[dimensions[i]] = at[i] + original->indices[dimensions[i]].lowest();
    return load(source, from, original->args[0]);
  });
  return {copy, load(copy.tensor, indices)};
}

}  // namespace nt::cpu
