#include "opsched/lower/math/attention_weights.hpp"

#include <algorithm>

#include "graph/expr/rewrite.hpp"

namespace nt {
namespace {

/// e to this is just above the least normal float32.
constexpr double least_kept_exponent = -87;

bool has_reducer(const StagePlan& stage, Reducer reducer) {
  return std::ranges::any_of(find_all(stage.body, Op::reduce),
                             [&](const Expr& node) { return node->reducer == reducer; });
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

Expr flushed(const Expr& power) {
  const Expr& x = power->args[0];
  return select(apply(Op::lt, {x, constant_like(x, least_kept_exponent)}), constant_like(x, 0), power);
}

}  // namespace

Plan with_flushed_attention_weights(Plan plan) {
  std::vector<StagePlan>& stages = plan.stages;
  if (!has_reducer(stages.back(), Reducer::sum)) return plan;
  for (auto top = stages.begin(); top != stages.end(); ++top) {
    if (!has_reducer(*top, Reducer::max) || std::any_of(top + 1, stages.end(), magnifies_tiny_values)) continue;
    for (auto stage = top + 1; stages.end() - stage > 1; ++stage) {
      stage->body = rewrite(
          stage->body, [&](const Expr& node) { return is_softmax_term(node, top->tensor) ? flushed(node) : node; });
    }
  }
  return plan;
}

Expr flushed_exponent(const Expr& node) {
  if (node->op != Op::select || node.type() != DType::f32 || node->args[2]->op != Op::exp) return {};
  return node == flushed(node->args[2]) ? node->args[2]->args[0] : Expr();
}

}  // namespace nt
