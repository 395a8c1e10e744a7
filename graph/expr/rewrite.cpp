#include "graph/expr/rewrite.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "graph/base/error.hpp"

namespace nt {
namespace {

/// Substitutes variables and applies a change to each node, in one walk.
class Rewriter {
 public:
  Rewriter(const Bindings& bindings, const std::function<Expr(const Expr&)>* change)
      : bindings_(bindings), change_(change) {}

  Index operator()(const Index& index) {
    if (bindings_.empty() && !index.has_lookup()) return index;
    return map_index(
        index,
        [this](const Var& var) {
          const auto found = std::ranges::find(bindings_, var.id, [](const auto& pair) { return pair.first.id; });
          return found == bindings_.end() ? Index(var) : found->second;
        },
        [this](const Compound& compound) { return lookup((*this)(*compound.value), compound.divisor); });
  }

  Expr operator()(const Expr& expr) {
    if (expr->op == Op::constant) return change_ != nullptr ? (*change_)(expr) : expr;
    if (const auto found = done_.find(&*expr); found != done_.end()) return found->second;
    Expr result = rebuild(expr);
    if (change_ != nullptr) result = (*change_)(result);
    return done_[&*expr] = result;
  }

 private:
  Expr rebuild(const Expr& expr) {
    if (expr->op == Op::select) {
      // Only the chosen side is walked: unrolling a table of cases would otherwise be quadratic.
      const Expr condition = (*this)(expr->args[0]);
      if (condition->op == Op::constant) return (*this)(expr->args[condition->integer != 0 ? 1 : 2]);
    }
    Indices indices;
    for (const Index& index : expr->indices) indices.push_back((*this)(index));
    std::vector<Expr> args;
    for (const Expr& arg : expr->args) args.push_back(expr->op == Op::load ? arg : (*this)(arg));
    const auto same_node = [](const Expr& a, const Expr& b) { return &*a == &*b; };
    if (std::ranges::equal(args, expr->args, same_node) && indices == expr->indices) return expr;
    switch (expr->op) {
      case Op::index_value: return index_value(indices[0]);
      case Op::in_range: return in_range(indices[0], expr->integer);
      case Op::load: return load(expr->tensor, std::move(indices), args[0]);
      case Op::reduce: return reduce(expr->reducer, expr->axes, args[0]);
      case Op::select: return select(args[0], args[1], args[2]);
      case Op::cast: return cast(expr.type(), args[0]);
      case Op::bitcast: return bitcast(expr.type(), args[0]);
      default: return nt::apply(expr->op, std::move(args));
    }
  }

  const Bindings& bindings_;
  const std::function<Expr(const Expr&)>* change_;
  std::unordered_map<const ExprNode*, Expr> done_;
};

void walk(const Expr& expr, const std::function<bool(const Expr&)>& see, std::unordered_set<const ExprNode*>& seen) {
  if (!seen.insert(&*expr).second || !see(expr)) return;
  for (const Index& index : expr->indices) {
    for (const Expr& value : lookup_values(index)) walk(value, see, seen);
  }
  if (expr->op == Op::load) return;
  for (const Expr& arg : expr->args) walk(arg, see, seen);
}

bool any_index(const Expr& expr, const std::function<bool(const Index&)>& test) {
  bool found = false;
  visit(expr, [&](const Expr& node) {
    found = found || std::ranges::any_of(node->indices, test);
    return !found;
  });
  return found;
}

}  // namespace

Bindings bind_vars(const std::vector<Var>& vars, const Indices& values) {
  ensure(vars.size() == values.size(), "variables and values differ in number");
  Bindings bindings;
  for (size_t i = 0; i < vars.size(); ++i) bindings.emplace_back(vars[i], values[i]);
  return bindings;
}

Index substitute(const Index& index, const Bindings& bindings) { return Rewriter(bindings, nullptr)(index); }

Indices substitute(const Indices& indices, const Bindings& bindings) {
  Rewriter rewriter(bindings, nullptr);
  Indices result;
  for (const Index& index : indices) result.push_back(rewriter(index));
  return result;
}

Expr substitute(const Expr& expr, const Bindings& bindings) { return Rewriter(bindings, nullptr)(expr); }

Expr rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& change) {
  const Bindings none;
  return Rewriter(none, &change)(expr);
}

Expr renumber_tensors(const Expr& expr, const std::function<int(int)>& new_id) {
  return rewrite(expr, [&](const Expr& node) {
    if (node->op != Op::load) return node;
    return load({new_id(node->tensor.id), node->tensor.type, node->tensor.shape}, node->indices, node->args[0]);
  });
}

Expr replace(const Expr& expr, const Expr& from, const Expr& to) {
  return rewrite(expr, [&](const Expr& node) { return node == from ? to : node; });
}

void visit(const Expr& expr, const std::function<bool(const Expr&)>& see) {
  std::unordered_set<const ExprNode*> seen;
  walk(expr, see, seen);
}

std::vector<Expr> find_all(const Expr& expr, Op op) {
  std::vector<Expr> found;
  std::unordered_set<Expr, ExprHash> distinct;
  visit(expr, [&](const Expr& node) {
    if (node->op == op && distinct.insert(node).second) found.push_back(node);
    return true;
  });
  return found;
}

std::vector<int> loaded_tensors(const Expr& expr) {
  std::vector<int> ids;
  std::unordered_set<int> distinct;
  visit(expr, [&](const Expr& node) {
    if (node->op == Op::load && distinct.insert(node->tensor.id).second) ids.push_back(node->tensor.id);
    return true;
  });
  return ids;
}

std::vector<Expr> lookup_values(const Index& index) {
  std::vector<Expr> values;
  for (const Term& term : index.terms()) {
    if (!term.compound) continue;
    if (term.compound->value) values.push_back(*term.compound->value);
    for (Expr& value : lookup_values(term.compound->operand)) values.push_back(std::move(value));
  }
  return values;
}

bool uses(const Expr& expr, const Var& var) {
  return any_index(expr, [&](const Index& index) { return index.uses(var); });
}

std::vector<Var> used_vars(const Expr& expr, std::vector<Var> vars) {
  std::erase_if(vars, [&](const Var& var) { return !uses(expr, var); });
  return vars;
}

bool has_lookup(const Expr& expr) {
  return any_index(expr, [](const Index& index) { return index.has_lookup(); });
}

int64_t node_count(const Expr& expr) {
  int64_t count = 0;
  visit(expr, [&](const Expr&) { return ++count > 0; });
  return count;
}

}  // namespace nt
