#include "graph/expr/seams.hpp"

#include <cmath>

#include "graph/expr/arithmetic.hpp"
#include "graph/expr/rewrite.hpp"

namespace nt {
namespace {

/// Two formulas that differ by less than this share of their value are taken to meet.
constexpr double widest_seam = 1e-5;

/// The value of `formula` where `x` is `value`, and each other operand some number between 1 and 2. A constant, unless
/// the formula depends on an index.
Expr value_at(const Expr& formula, const Expr& x, double value) {
  return rewrite(replace(formula, x, constant_like(x, value)), [](const Expr& node) {
    const bool is_operand = node->op == Op::load || node->op == Op::reduce;
    return is_operand ? constant_like(node, 1 + static_cast<double>(node->hash % 1009) / 1009) : node;
  });
}

bool sides_meet(const Expr& choice, const Expr& x, double value) {
  if (x->op == Op::abs) return sides_meet(choice, x->args[0], value) && sides_meet(choice, x->args[0], -value);
  const Expr a = value_at(choice->args[1], x, value), b = value_at(choice->args[2], x, value);
  if (a->op != Op::constant || b->op != Op::constant) return false;
  return std::isfinite(a->real) && std::fabs(a->real - b->real) <= widest_seam * std::fabs(a->real);
}

/// If `sum` is y + `constant`, that y.
Expr other_summand(const Expr& sum, const Expr& constant) {
  return sum->op == Op::add && constant->op == Op::constant && sum->args[1] == constant ? sum->args[0] : Expr();
}

Expr without_seam(const Expr& node) {
  if (!is_float(node.type())) return node;
  if (node->op == Op::div && node->args[1]->op == Op::sub) {  // y / ((y + 1) - 1)
    const std::vector<Expr>& difference = node->args[1]->args;
    if (other_summand(difference[0], difference[1]) == node->args[0]) return constant_like(node, 1);
  }
  if (node->op != Op::select || !is_comparison(node->args[0]->op)) return node;
  const Expr& test = node->args[0];
  const size_t literal = test->args[0]->op == Op::constant ? 0 : 1;
  const Expr &threshold = test->args[literal], &x = test->args[1 - literal];
  if (threshold->op != Op::constant || !is_float(x.type())) return node;
  if (test->op == Op::eq && other_summand(x, threshold) == node->args[1]) return node->args[2];  // y + 1 == 1 ? y : ...
  // A test for NaN still depends on x, but is no step.
  return sides_meet(node, x, threshold->real) ? select(apply(Op::ne, {x, x}), node->args[1], node->args[2]) : node;
}

}  // namespace

Expr without_seams(const Expr& expr) { return rewrite(expr, without_seam); }

}  // namespace nt
