#include "graph/expr/rewrite.hpp"
#include "graph/passes/constant_parts.hpp"
#include "graph/passes/passes.hpp"

namespace nt {
namespace {

/// This is far above any trained scale or bias. Folding a larger scale could overflow the weights. A model that adds a
/// larger offset usually does so to round its values, which folding would undo.
constexpr double largest_folded = 1 << 20;

/// An operation of two operands, of which just one is known at compile time.
struct Mixed {
  Expr varying;
  Expr constant;
};

std::optional<Mixed> match_mixed(const Graph& graph, const Expr& expr, Op op) {
  if (expr->op != op) return std::nullopt;
  const bool first = only_constants(graph, expr->args[0]);
  if (first == only_constants(graph, expr->args[1]) || (first && op != Op::add && op != Op::mul)) return std::nullopt;
  return Mixed{expr->args[first ? 1 : 0], expr->args[first ? 0 : 1]};
}

/// Whether `expr` is a sum of products with weights, with or without a bias.
bool is_affine(const Graph& graph, const Expr& expr) {
  if (const auto sum = match_mixed(graph, expr, Op::add)) return is_affine(graph, sum->varying);
  return is_sum_of_products(expr) && match_mixed(graph, expr->args[0], Op::mul);
}

/// An affine expression times `factor`; nothing if the scaled weights would be larger.
Expr scale(const Graph& graph, const Stage& stage, const Expr& affine, const Expr& factor) {
  if (const auto sum = match_mixed(graph, affine, Op::add)) {
    const Expr scaled = scale(graph, stage, sum->varying, factor);
    return scaled ? scaled + sum->constant * factor : scaled;
  }
  const Mixed product = *match_mixed(graph, affine->args[0], Op::mul);
  std::vector<Var> scope = affine->axes;
  scope.insert(scope.end(), stage.axes.begin(), stage.axes.end());
  if (!table_axes(graph, scope, product.constant * factor)) return {};
  return reduce(Reducer::sum, affine->axes, product.varying * (product.constant * factor));
}

Expr fold_step(Graph& graph, const Stage& stage, const Expr& node) {
  const Op op = node->op;
  if ((op != Op::add && op != Op::sub && op != Op::mul && op != Op::div) || !is_float(node.type())) return node;
  const auto mixed = match_mixed(graph, node, op);
  if (!mixed || !is_affine(graph, mixed->varying)) return node;
  const auto& [affine, constant] = *mixed;
  if (op == Op::mul || op == Op::div) {
    const Expr factor = op == Op::mul ? constant : constant_like(constant, 1) / constant;
    const Expr scaled = scale(graph, stage, affine, factor);
    return scaled && stays_within(graph, stage.axes, factor, largest_folded) ? scaled : node;
  }
  const Expr offset = op == Op::add ? constant : -constant;
  const auto biased = match_mixed(graph, affine, Op::add);
  if (!biased) return affine + offset;
  const bool is_moderate = stays_within(graph, stage.axes, offset, largest_folded);
  return is_moderate ? biased->varying + (biased->constant + offset) : node;
}

}  // namespace

void fold_affine(Dataflow& flow) {
  const std::set<int> fragile = fragile_sums(flow);
  for (auto& entry : flow.stages) {
    if (fragile.contains(entry.first)) continue;
    Stage& stage = entry.second;
    for (bool changed = reductions_in(stage.body).size() == 1; changed;) {
      changed = false;
      const Expr body = stage.body;
      visit(body, [&](const Expr& node) {
        const Expr folded = changed ? node : fold_step(flow.graph, stage, node);
        if (folded == node) return !changed;
        // Where the product has another reader, as in hard swish, scaling its weights would compute it twice.
        const Expr result = replace(body, node, folded);
        changed = reductions_in(result).size() == 1;
        if (changed) stage.body = result;
        return !changed;
      });
    }
  }
}

}  // namespace nt
