#include <algorithm>

#include "graph/expr/narrow.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/passes/passes.hpp"

namespace nt {
namespace {

/// `other_sign(bytes)`, if that takes no more work than the bytes do; otherwise null.
Expr other_sign_for_free(const Expr& bytes) {
  if (bytes->op == Op::constant || match_other_sign(bytes)) return other_sign(bytes);
  if (const std::optional<Quantised> parts = match_quantised(bytes)) {
    const Expr zero = other_sign(parts->zero->op == Op::cast ? parts->zero->args[0] : cast(bytes.type(), parts->zero));
    return quantised(zero.type(), parts->steps, cast(parts->zero.type(), zero));
  }
  if (bytes->op == Op::select) {
    const Expr if_true = other_sign_for_free(bytes->args[1]), if_false = other_sign_for_free(bytes->args[2]);
    return if_true && if_false ? select(bytes->args[0], if_true, if_false) : Expr();
  }
  if (bytes->op != Op::reduce || !seeks_extreme(bytes->reducer)) return {};
  const Expr term = other_sign_for_free(bytes->args[0]);
  return term ? reduce(bytes->reducer, bytes->axes, term) : term;
}

}  // namespace

void choose_signs(Dataflow& flow) {
  // A stage that multiplies the bytes as they are has chosen their sign itself.
  std::set<int> fixed, changed;
  for (const auto& [id, stage] : flow.stages) {
    for (const Expr& sum : reductions_in(stage.body)) {
      if (!is_sum_of_products(sum)) continue;
      for (const int used : loaded_tensors(sum)) fixed.insert(used);
    }
  }
  for (const int id : flow.order) {
    LiveStage& stage = flow.stages.at(id);
    stage.body = rewrite(stage.body, [&](const Expr& node) {
      if (node->op != Op::load || !changed.contains(node->tensor.id)) return node;
      return other_sign(load(flow.stages.at(node->tensor.id).tensor, node->indices, other_sign(node->args[0])));
    });
    const DType type = stage.tensor.type;
    if (!is_byte(type) || type == flow.target->activation_bytes || stage.is_output || fixed.contains(id)) continue;
    if (const Expr body = other_sign_for_free(stage.body)) {
      stage.body = body;
      stage.tensor.type = body.type();
      changed.insert(id);
    }
  }
}

}  // namespace nt
