#include "graph/expr/rewrite.hpp"
#include "graph/passes/passes.hpp"

namespace nt {

void order_operands(Dataflow& flow) {
  for (auto& [id, stage] : flow.stages) {
    if (!has_reduction(stage.body)) continue;
    stage.body = rewrite(stage.body, [&](const Expr& node) {
      const bool swaps =
          (node->op == Op::add || node->op == Op::mul) && has_reduction(node->args[1]) && !has_reduction(node->args[0]);
      return swaps ? apply(node->op, {node->args[1], node->args[0]}) : node;
    });
  }
}

}  // namespace nt
