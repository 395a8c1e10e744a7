#include "graph/expr/contraction.hpp"

#include <algorithm>

#include "graph/expr/rewrite.hpp"

namespace nt {
namespace {

/// The window whose taps these are, if a step along some axis moves every index of `load` as a few taps do.
std::optional<SlidingWindow> window_of(const Expr& load, const std::vector<Var>& axes, const Var& taps) {
  if (load->op != Op::load || taps.varies()) return {};
  const auto moved = std::ranges::find_if(load->indices, [&](const Index& index) { return index.uses(taps); });
  if (moved == load->indices.end() || !moved->stride(taps)) return {};
  for (const Var& axis : axes) {
    const int64_t stride = moved->stride(axis).value_or(0) / *moved->stride(taps);
    const auto alike = [&](const Index& index) {
      return index.stride(taps) && index.stride(axis) == *index.stride(taps) * stride;
    };
    if (stride > 0 && stride < taps.extent && std::ranges::all_of(load->indices, alike)) {
      return SlidingWindow{axis, taps, stride};
    }
  }
  return {};
}

}  // namespace

std::vector<Expr> Contraction::loads() const { return find_all(reduction, Op::load); }

void Contraction::swap_operands() {
  std::swap(operands[0], operands[1]);
  std::swap(rows, columns);
}

Expr Contraction::with_operands(const std::vector<Expr>& others) const {
  return reduce(reduction->reducer, reduction->axes, is_product() ? others[0] * others[1] : others[0]);
}

Expr sole_reduction(const Expr& expr) {
  const std::vector<Expr> found = reductions_in(expr);
  return found.size() == 1 && !gives_position(found[0]->reducer) ? found[0] : Expr();
}

bool is_sum_of_products(const Expr& node) {
  return node->op == Op::reduce && node->reducer == Reducer::sum && node->args[0]->op == Op::mul;
}

Contraction describe_reduction(const std::vector<Var>& axes, const Expr& reduction) {
  Contraction found{reduction, is_sum_of_products(reduction) ? reduction->args[0]->args : reduction->args};
  for (const Var& axis : axes) {
    const bool first = uses(found.operands[0], axis), second = found.is_product() && uses(found.operands[1], axis);
    (first == second ? found.batch : first ? found.rows : found.columns).push_back(axis);
  }
  for (const Var& axis : reduction->axes) {
    std::optional<SlidingWindow> window = window_of(found.operands.front(), axes, axis);
    if (!window) window = window_of(found.operands.back(), axes, axis);
    window ? found.windows.push_back(*window) : found.depth.push_back(axis);
  }
  return found;
}

std::optional<Contraction> find_contraction(const std::vector<Var>& axes, const Expr& body) {
  const Expr reduction = sole_reduction(body);
  return reduction ? std::optional(describe_reduction(axes, reduction)) : std::nullopt;
}

}  // namespace nt
