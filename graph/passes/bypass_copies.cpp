#include <algorithm>

#include "graph/passes/passes.hpp"

namespace nt {
namespace {

/// The tensor that is in memory already, if the stage only repeats that element for element.
std::optional<int> stored_original(const Dataflow& flow, const Stage& stage) {
  const ExprNode& body = *stage.body;
  if (body.op != Op::load || flow.stages.contains(body.tensor.id) || flow.graph.is_constant(body.tensor)) return {};
  const auto is_within = [](const Index& index, const Extent& extent) { return index.within(extent); };
  const bool is_same = std::ranges::equal(body.indices, body.tensor.shape, is_within) &&
                       flatten(body.indices, body.tensor.shape) == flatten(to_indices(stage.axes), stage.tensor.shape);
  return is_same ? std::optional(body.tensor.id) : std::nullopt;
}

}  // namespace

void bypass_copies(Dataflow& flow) {
  for (Operation& operation : flow.graph.control.operations) {
    Control* call = std::get_if<Control>(&operation.parts.front().actions.front());
    if (call == nullptr || call->kind != Control::Kind::routine) continue;
    for (int& input : call->inputs) {
      const auto copy = flow.stages.find(input);
      const std::optional<int> original =
          copy == flow.stages.end() ? std::nullopt : stored_original(flow, copy->second);
      if (!original) continue;
      copy->second.is_output = false;
      input = *original;
    }
  }
}

}  // namespace nt
