// Partitions a graph as the product does, and checks the graph that each pass leaves.
#pragma once

#include <fmt/core.h>

#include "graph/base/error.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/passes/partition.hpp"

namespace nt::testing {
namespace verifier {

inline void expect(bool holds, const Stage& stage, std::string_view fault) {
  if (!holds) throw InternalError(fmt::format("the stage t{} {}", stage.tensor.id, fault));
}

/// The expression with the variables set to zero, and each reduction replaced by its first term. A variable that is
/// left in the result belongs neither to the stage nor to a reduction around its use.
inline Expr first_element(const Expr& expr, const std::vector<Var>& vars) {
  return rewrite(substitute(expr, bind_vars(vars, Indices(vars.size()))), [](const Expr& node) {
    return node->op == Op::reduce ? cast(node.type(), first_element(node->args[0], node->axes)) : node;
  });
}

inline bool has_variable(const Expr& expr) {
  bool found = false;
  const auto on_variable = [&](const Var& var) { return found = found || !var.is_size(), Index(); };
  visit(expr, [&](const Expr& node) {
    for (const Index& index : node->indices) map_index(index, on_variable, [](const Compound&) { return Index(); });
    return !found;
  });
  return found;
}

inline void verify_load(const Dataflow& flow, const LiveStage& stage, const Tensor& tensor) {
  const auto found = flow.stages.find(tensor.id);
  if (found == flow.stages.end()) {
    const bool is_given = tensor.id >= 0 && tensor.id < flow.graph.size() &&
                          (flow.graph.stage(tensor.id) == nullptr || flow.graph.is_constant(tensor));
    expect(is_given, stage, "loads a tensor that nothing computes");
    return expect(tensor == flow.graph.tensor(tensor.id), stage, "loads a tensor with the wrong shape or type");
  }
  const LiveStage& producer = found->second;
  expect(tensor == producer.tensor, stage, "loads a tensor with the wrong shape or type");
  expect(producer.position < stage.position, stage, "loads a tensor before it is computed");
  expect(producer.task_output == tensor.id || producer.task_output == stage.task_output, stage,
         "loads a tensor that stays inside another task");
}

}  // namespace verifier

/// Throws InternalError, which names the stage, if the stages do not form a network that can run.
inline void verify(const Dataflow& flow) {
  using namespace verifier;
  for (const auto& [id, stage] : flow.stages) {
    const Tensor& storage = flow.graph.tensor(id);
    expect(stage.tensor.type == stage.body.type() && byte_size(stage.tensor.type) == byte_size(storage.type), stage,
           "has the wrong type");
    expect(stage.tensor.shape == extents_of(stage.axes), stage, "has axes that do not match its shape");
    expect(varies(storage.shape) || element_count(stage.tensor.shape) == element_count(storage.shape), stage,
           "has changed its size");
    expect(!stage.is_output || (stage.tensor == storage && stage.task_output == id), stage,
           "is an output, so it must keep its shape and end its task");
    for (const Expr& load : find_all(stage.body, Op::load)) verify_load(flow, stage, load->tensor);
    expect(!has_variable(first_element(stage.body, stage.axes)), stage, "uses a variable that is not its own");
  }
  for (const Port& port : flow.graph.outputs()) {
    ensure(is_empty(port.tensor.shape) || flow.stages.contains(port.tensor.id),
           "no stage computes the output " + port.name);
  }
}

inline Partition verified_partition(const Graph& graph, const TargetFacts& target = {}) {
  Dataflow flow = make_dataflow(graph);
  flow.target = target;
  verify(flow);
  for (const Pass& pass : passes()) {
    run_pass(pass, flow);
    verify(flow);
  }
  return partition(prepare(graph), target);
}

}  // namespace nt::testing
