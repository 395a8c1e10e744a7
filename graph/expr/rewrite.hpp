// Walking and rebuilding expressions. All of these look inside lookups too, and visit a shared node once.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "graph/expr/expr.hpp"

namespace nt {

using Bindings = std::vector<std::pair<Var, Index>>;

Bindings bind_vars(const std::vector<Var>& vars, const Indices& values);
Index substitute(const Index& index, const Bindings& bindings);
Indices substitute(const Indices& indices, const Bindings& bindings);
Expr substitute(const Expr& expr, const Bindings& bindings);

/// Rebuilds bottom-up: `change` gets each node with its operands already rewritten, and returns it or another.
Expr rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& change);
/// Gives each loaded tensor another id.
Expr renumber_tensors(const Expr& expr, const std::function<int(int)>& new_id);
/// Replaces every occurrence of `from`.
Expr replace(const Expr& expr, const Expr& from, const Expr& to);

/// Calls `see` on each node, parents first. Where it returns false the node's operands are skipped.
void visit(const Expr& expr, const std::function<bool(const Expr&)>& see);
/// The structurally distinct nodes of one kind, in order of first appearance.
std::vector<Expr> find_all(const Expr& expr, Op op);
inline std::vector<Expr> reductions_in(const Expr& expr) { return find_all(expr, Op::reduce); }
inline bool has_reduction(const Expr& expr) { return !reductions_in(expr).empty(); }
/// The ids of the tensors that are loaded, each once, in order of first appearance.
std::vector<int> loaded_tensors(const Expr& expr);
/// The values of the lookups directly inside an index.
std::vector<Expr> lookup_values(const Index& index);
bool uses(const Expr& expr, const Var& var);
/// Those of `vars` that the expression uses, in their order.
std::vector<Var> used_vars(const Expr& expr, std::vector<Var> vars);
bool has_lookup(const Expr& expr);
int64_t node_count(const Expr& expr);

}  // namespace nt
