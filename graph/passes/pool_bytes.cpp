#include <algorithm>
#include <utility>

#include "graph/expr/rewrite.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/stored_bytes.hpp"

namespace nt {
namespace {

/// Whether every window of a pooling surely holds an element of its tensor.
bool has_no_empty_window(const Expr& pooling) {
  const Expr& window = pooling->args[0];
  for (int d = 0; d < window->tensor.rank(); ++d) {
    const Index& index = window->indices[d];
    const auto tap = std::ranges::find_if(pooling->axes, [&](const Var& axis) { return index.stride(axis) == 1; });
    const int64_t reach = tap == pooling->axes.end() ? 0 : tap->count().least() - 1;
    if (index.lowest().least() + reach < 0 || !surely_at_most(index.highest() - reach + 1, window->tensor.shape[d])) {
      return false;
    }
  }
  return true;
}

/// A positive scale keeps the order of values, so the largest value comes from the largest byte.
void pool_stored_bytes(Dataflow& flow, LiveStage& stage) {
  const Expr pooling = stage.body;
  if (pooling->op != Op::reduce || pooling->reducer != Reducer::max || pooling.type() != DType::f32) return;
  const Expr& window = pooling->args[0];
  if (window->op != Op::load || !(window->args[0] == identity_of(Reducer::max, DType::f32))) return;
  const std::vector<Var> at = fresh_vars(window->tensor.shape);
  const std::optional<StoredBytes> found = find_stored_bytes(flow, load(window->tensor, to_indices(at)));
  if (!found || !found->scale || found->scale->op != Op::constant || found->zero->op != Op::constant) return;
  if (!(found->scale->real > 0) || has_lookup(found->stored) || !has_no_empty_window(pooling)) return;
  const StoredBytes bytes = found->as(flow.target->activation_bytes);
  const DType type = bytes.stored.type();
  const Stage view{{window->tensor.id, type, window->tensor.shape}, at, bytes.stored};
  const Expr element = inline_load(view, load(view.tensor, window->indices, identity_of(Reducer::max, type)));
  const Tensor largest =
      add_stage(flow, std::exchange(stage.labels[stage.tensor.id], ""), stage.tensor.shape, [&](const Indices& i) {
        return substitute(reduce(Reducer::max, pooling->axes, element), bind_vars(stage.axes, i));
      });
  stage.body = (cast(DType::f32, load(largest, to_indices(stage.axes))) - cast(DType::f32, bytes.zero)) * bytes.scale;
}

}  // namespace

void pool_bytes(Dataflow& flow) {
  for (const int id : flow.order) pool_stored_bytes(flow, flow.stages.at(id));
}

}  // namespace nt
