#include "graph/expr/steps.hpp"

#include <algorithm>
#include <cmath>

#include "graph/expr/rewrite.hpp"

namespace nt {
namespace {

bool is_comparison(const Expr& node) { return node->op >= Op::eq && node->op <= Op::le; }

bool has_literal(const Expr& node, bool (*test)(double)) {
  return std::ranges::any_of(node->args, [&](const Expr& arg) { return arg->op == Op::constant && test(arg->real); });
}

bool is_step(const Expr& node) {
  if (node->args.empty() || !is_float(node->args[0].type())) return false;
  switch (node->op) {
    case Op::floor:
    case Op::ceil:
    case Op::round:
    case Op::rem: return true;
    case Op::cast: return !is_float(node.type());
    case Op::reduce: return node->reducer >= Reducer::argmax;
    default:
      return is_comparison(node) && !(node->args[0] == node->args[1]) &&
             !has_literal(node, [](double value) { return std::isinf(value); });
  }
}

}  // namespace

std::vector<Expr> stepped_values(const Expr& expr) {
  std::vector<Expr> signs, values;
  for (const Expr& choice : find_all(expr, Op::select)) {
    const Expr& test = choice->args[0];
    const bool has_formula = choice->args[1]->op != Op::constant || choice->args[2]->op != Op::constant;
    if (has_formula && is_comparison(test) && has_literal(test, [](double value) { return value == 0; })) {
      signs.push_back(test);
    }
  }
  visit(expr, [&](const Expr& node) {
    if (is_step(node) && std::ranges::count(signs, node) == 0) {
      std::ranges::copy_if(node->args, std::back_inserter(values),
                           [](const Expr& arg) { return !loaded_tensors(arg).empty(); });
    }
    return true;
  });
  return values;
}

}  // namespace nt
