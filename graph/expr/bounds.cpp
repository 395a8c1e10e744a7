#include "graph/expr/bounds.hpp"

#include <algorithm>
#include <cmath>

#include "graph/expr/arithmetic.hpp"

namespace nt {
namespace {

Bounds product_bounds(const Bounds& a, const Bounds& b) {
  // An infinite end stands for a large number, so its product with zero is zero.
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

Bounds magnitude_bounds(const Bounds& a) { return {a.distance_from_zero(), std::max(-a.low, a.high)}; }

Bounds float_bounds(const Expr& node, const std::vector<Bounds>& operands) {
  const Bounds &a = operands[0], &b = operands[operands.size() / 2];
  const auto rising = [&](double low, double high) {
    return Bounds{evaluate_real(node->op, low, b.low, 0), evaluate_real(node->op, high, b.high, 0)};
  };
  switch (node->op) {
    case Op::cast: return a;
    case Op::select: return hull(b, operands[2]);
    case Op::neg: return {-a.high, -a.low};
    case Op::abs: return magnitude_bounds(a);
    case Op::sin:
    case Op::cos: return {-1, 1};
    case Op::sqrt:
    case Op::log: return rising(std::max(a.low, 0.0), std::max(a.high, 0.0));
    case Op::floor:
    case Op::ceil:
    case Op::round:
    case Op::exp:
    case Op::erf:
    case Op::tanh:
    case Op::atan:
    case Op::add:
    case Op::min:
    case Op::max: return rising(a.low, a.high);
    case Op::sub: return {a.low - b.high, a.high - b.low};
    case Op::mul:
      return node->args[0] == node->args[1] ? product_bounds(magnitude_bounds(a), magnitude_bounds(a))
                                            : product_bounds(a, b);
    case Op::div: return b.distance_from_zero() > 0 ? product_bounds(a, {1 / b.high, 1 / b.low}) : Bounds();
    case Op::reduce: {
      const Extent terms = size_of(extents_of(node->axes));
      if (node->reducer == Reducer::product) return {};
      if (node->reducer != Reducer::sum) return terms.least() > 0 ? a : Bounds();
      return product_bounds(a, {static_cast<double>(terms.least()), static_cast<double>(terms.most())});
    }
    default: return {};
  }
}

}  // namespace

double Bounds::distance_from_zero() const { return std::max({low, -high, 0.0}); }

bool Bounds::is_finite() const { return std::isfinite(low) && std::isfinite(high); }

Bounds hull(const Bounds& a, const Bounds& b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Bounds bounds_of(const Expr& node, const std::vector<Bounds>& operands) {
  if (!is_float(node.type())) return {};
  const Bounds bounds = node->op == Op::constant ? Bounds{node->real, node->real} : float_bounds(node, operands);
  return bounds.low <= bounds.high ? bounds : Bounds();
}

}  // namespace nt
