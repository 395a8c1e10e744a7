#include <cmath>

#include "graph/expr/rewrite.hpp"
#include "graph/passes/passes.hpp"

namespace nt {
namespace {

/// Whether a scale is within a factor of 1024 of 1. One that is further off may be there to prevent an overflow.
bool is_mild(double scale) { return std::fabs(std::log2(std::fabs(scale))) <= 10; }

Expr with_scales_hoisted(const Dataflow& flow, const Expr& node) {
  if (!is_sum_of_products(node)) return node;
  std::vector<Expr> factors = node->args[0]->args;
  Expr scale = constant_like(node, 1);
  for (Expr& factor : factors) {
    if (factor->op != Op::load || factor->args[0]->real != 0 || !is_float(node.type())) continue;
    const auto found = flow.stages.find(factor->tensor.id);
    if (found == flow.stages.end() || found->second.body->op != Op::mul) continue;
    const std::vector<Expr>& args = found->second.body->args;
    const size_t literal = args[0]->op == Op::constant ? 0 : 1;
    const Stage view{found->second.tensor, found->second.axes, args[1 - literal]};
    if (args[literal]->op != Op::constant || !is_mild(args[literal]->real) || !is_view(view)) continue;
    scale = scale * args[literal];
    factor = inline_load(view, factor);
  }
  return reduce(Reducer::sum, node->axes, factors[0] * factors[1]) * scale;
}

}  // namespace

void hoist_scales(Dataflow& flow) {
  const std::set<int> fragile = fragile_sums(flow);
  for (const int id : flow.order) {
    LiveStage& stage = flow.stages.at(id);
    if (fragile.contains(id)) continue;
    stage.body = rewrite(stage.body, [&](const Expr& node) { return with_scales_hoisted(flow, node); });
  }
}

}  // namespace nt
