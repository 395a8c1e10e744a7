#include "graph/passes/constant_parts.hpp"

#include <algorithm>
#include <cmath>

#include "graph/expr/narrow.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/expr/sizes.hpp"

namespace nt {

bool only_constants(const Graph& graph, const Expr& expr) {
  return std::ranges::all_of(loaded_tensors(expr), [&](int id) { return graph.is_constant(graph.tensor(id)); }) &&
         !depends_on_sizes(expr);
}

std::optional<std::vector<Var>> table_axes(const Graph& graph, std::vector<Var> scope, const Expr& part) {
  scope = used_vars(part, std::move(scope));
  double size = 1;
  for (const Var& var : scope) size *= static_cast<double>(var.extent);
  std::vector<int> sources = loaded_tensors(part);
  std::erase_if(sources, [&](int id) { return static_cast<double>(capacity_of(graph.tensor(id).shape)) < size; });
  const bool feeds_dot_product = part->op == Op::cast && part.type() == DType::i32 && is_byte(part->args[0].type());
  const auto widens = [&](int id) {
    const DType type = graph.tensor(id).type;
    return (size >= least_narrow_elements || feeds_dot_product) && is_narrow(type) &&
           byte_size(type) < byte_size(part.type());
  };
  return std::ranges::all_of(sources, widens) ? std::nullopt : std::optional(scope);
}

bool stays_within(Graph& graph, const std::vector<Var>& scope, const Expr& part, double limit) {
  const std::vector<Var> vars = used_vars(part, scope);
  const std::vector<double> values = graph.value(define_table(graph, vars, part)).reals();
  return std::ranges::all_of(values, [&](double value) { return std::fabs(value) <= limit; });
}

std::vector<Var> scope_of(const Stage& stage) {
  std::vector<Var> scope;
  for (const Expr& reduction : reductions_in(stage.body)) {
    scope.insert(scope.end(), reduction->axes.begin(), reduction->axes.end());
  }
  scope.insert(scope.end(), stage.axes.begin(), stage.axes.end());
  return scope;
}

Tensor define_table(Graph& graph, const std::vector<Var>& vars, const Expr& part) {
  return graph.compute("", extents_of(vars), [&](const Indices& at) { return substitute(part, bind_vars(vars, at)); });
}

}  // namespace nt
