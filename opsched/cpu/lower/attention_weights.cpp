#include "opsched/cpu/lower/attention_weights.hpp"

#include <algorithm>

#include "opsched/math/expand.hpp"

namespace nt::cpu {
namespace {

bool has_reducer(const StagePlan& stage, Reducer reducer) {
  return std::ranges::any_of(reductions_in(stage.body), [&](const Expr& node) { return node->reducer == reducer; });
}

/// Whether the stage could tell a tiny value from zero.
bool magnifies_tiny_values(const StagePlan& stage) {
  constexpr Op magnifying[] = {Op::log, Op::pow, Op::sqrt, Op::ceil, Op::eq, Op::lt, Op::le};
  return std::ranges::any_of(magnifying, [&](Op op) { return !find_all(stage.body, op).empty(); });
}

/// Whether the node is exp(x - top) in float32.
bool is_softmax_term(const Expr& node, const Tensor& top) {
  if (node->op != Op::exp || node.type() != DType::f32 || node->args[0]->op != Op::sub) return false;
  const Expr& shift = node->args[0]->args[1];
  return shift->op == Op::load && shift->tensor.id == top.id;
}

}  // namespace

Plan with_flushed_attention_weights(Plan plan) {
  std::vector<StagePlan>& stages = plan.stages;
  if (!has_reducer(stages.back(), Reducer::sum)) return plan;
  for (auto top = stages.begin(); top != stages.end(); ++top) {
    if (!has_reducer(*top, Reducer::max) || std::any_of(top + 1, stages.end(), magnifies_tiny_values)) continue;
    for (auto stage = top + 1; stages.end() - stage > 1; ++stage) {
      stage->body = rewrite(stage->body, [&](const Expr& node) {
        return is_softmax_term(node, top->tensor) ? exp_without_denormals(node->args[0]) : node;
      });
    }
  }
  return plan;
}

}  // namespace nt::cpu
