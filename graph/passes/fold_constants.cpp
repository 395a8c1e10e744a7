#include <algorithm>

#include "graph/expr/rewrite.hpp"
#include "graph/passes/constant_parts.hpp"
#include "graph/passes/passes.hpp"

namespace nt {
namespace {

/// A load that stands for `part`; nothing if it is not worth a table.
Expr tabulate(Graph& graph, const std::vector<Var>& scope, const Expr& part) {
  const std::optional<std::vector<Var>> axes = table_axes(graph, scope, part);
  return axes ? load(define_table(graph, *axes, part), to_indices(*axes)) : Expr();
}

}  // namespace

void fold_constants(Dataflow& flow) {
  for (auto& entry : flow.stages) {
    Stage& stage = entry.second;
    // Reduction axes first, so that weights end in the output channel.
    const std::vector<Var> scope = scope_of(stage);
    std::vector<std::pair<Expr, Expr>> parts;
    visit(stage.body, [&](const Expr& node) {
      if (!only_constants(flow.graph, node) || has_reduction(node)) return true;
      const Expr table = tabulate(flow.graph, scope, node);
      if (table) parts.emplace_back(node, table);
      return !table;
    });
    // Largest first, since one part may hold another.
    std::ranges::stable_sort(parts, std::greater(), [](const auto& pair) { return node_count(pair.first); });
    for (const auto& [part, table] : parts) stage.body = replace(stage.body, part, table);
  }
}

}  // namespace nt
