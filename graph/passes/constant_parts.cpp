#include "graph/passes/constant_parts.hpp"

#include <algorithm>

#include "graph/expr/rewrite.hpp"

namespace nt {

bool only_constants(const Graph& graph, const Expr& expr) {
  return std::ranges::all_of(loaded_tensors(expr), [&](int id) { return graph.is_constant(graph.tensor(id)); });
}

std::optional<std::vector<Var>> table_axes(const Graph& graph, std::vector<Var> scope, const Expr& part) {
  scope = used_vars(part, std::move(scope));
  double size = 1;
  for (const Var& var : scope) size *= static_cast<double>(var.extent);
  const auto as_large = [&](int id) { return static_cast<double>(element_count(graph.tensor(id).shape)) >= size; };
  return std::ranges::any_of(loaded_tensors(part), as_large) ? std::optional(scope) : std::nullopt;
}

Tensor define_table(Graph& graph, const std::vector<Var>& vars, const Expr& part) {
  return graph.compute("", extents_of(vars), [&](const Indices& at) { return substitute(part, bind_vars(vars, at)); });
}

}  // namespace nt
