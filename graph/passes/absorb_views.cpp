#include "graph/expr/rewrite.hpp"
#include "graph/ops/operands.hpp"
#include "graph/passes/passes.hpp"

namespace nt {
namespace {

/// A constant's definition, if that is smaller than the constant: a single value, or a broadcast.
std::optional<Stage> compact_definition(const Graph& graph, const Tensor& tensor) {
  const int64_t size = capacity_of(tensor.shape);
  if (size == 1)
    return Stage{tensor, fresh_vars(tensor.shape), ops::broadcast_load(graph, tensor, Indices(tensor.rank()))};
  const Stage* stage = graph.stage(tensor.id);
  if (stage == nullptr || !is_view(*stage)) return std::nullopt;
  if (stage->body->op == Op::load && capacity_of(stage->body->tensor.shape) >= size) return std::nullopt;
  return *stage;
}

Expr absorb(const Dataflow& flow, const Expr& body) {
  return rewrite(body, [&](const Expr& node) {
    if (node->op != Op::load) return node;
    const Tensor& tensor = node->tensor;
    if (capacity_of(tensor.shape) == 0) {
      throw InputError("the model looks up an element of an empty tensor, of shape " + to_string(tensor.shape));
    }
    if (const auto found = flow.stages.find(tensor.id); found != flow.stages.end()) {
      return is_view(found->second) ? inline_load(found->second, node) : node;
    }
    if (!flow.graph.is_constant(tensor)) return node;
    const std::optional<Stage> definition = compact_definition(flow.graph, tensor);
    return definition ? absorb(flow, inline_load(*definition, node)) : node;
  });
}

}  // namespace

void absorb_views(Dataflow& flow) {
  for (const int id : flow.order) flow.stages.at(id).body = absorb(flow, flow.stages.at(id).body);
}

}  // namespace nt
