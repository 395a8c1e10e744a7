// The parts of a stage that are known at compile time, and tables of their values.
#pragma once

#include "graph/graph.hpp"

namespace nt {

bool only_constants(const Graph& graph, const Expr& expr);
/// The variables that a table of `part` needs; nothing if it would be larger than the constants that it reads.
std::optional<std::vector<Var>> table_axes(const Graph& graph, std::vector<Var> scope, const Expr& part);
/// A tensor with the values that `part` takes as `vars` run.
Tensor define_table(Graph& graph, const std::vector<Var>& vars, const Expr& part);

}  // namespace nt
