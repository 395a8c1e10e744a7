// The parts of an expression that are known at compile time, and their tables.
#pragma once

#include "graph/graph.hpp"

namespace nt {

/// A narrow constant with fewer elements than this, such as a bias, is widened once when compiling.
constexpr int64_t least_narrow_elements = 4096;
constexpr bool is_narrow(DType type) { return byte_size(type) <= 2 && type != DType::boolean; }

bool only_constants(const Graph& graph, const Expr& expr);
/// The variables of a stage: those of its reductions, and then its axes.
std::vector<Var> scope_of(const Stage& stage);
/// The variables in `scope` that `part` uses. It gives nothing if a table over them would have more elements than any
/// tensor that the part loads, or would widen a large narrow one, or the bytes of an integer product.
std::optional<std::vector<Var>> table_axes(const Graph& graph, std::vector<Var> scope, const Expr& part);
/// A tensor with the values that `part` takes as `vars` run.
Tensor define_table(Graph& graph, const std::vector<Var>& vars, const Expr& part);
/// Whether no value of the part is NaN or larger in magnitude than the limit.
bool stays_within(Graph& graph, const std::vector<Var>& scope, const Expr& part, double limit);

}  // namespace nt
