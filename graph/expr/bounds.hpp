// Interval arithmetic: what values an operation can give, from the values that its operands can take.
#pragma once

#include <limits>
#include <vector>

#include "graph/expr/expr.hpp"

namespace nt {

/// Both ends are included. Rounding and NaN are left out of account. By default nothing is known.
struct Bounds {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();

  /// The least magnitude within the bounds.
  double distance_from_zero() const;
  bool is_finite() const;
};

/// The smallest bounds that hold both.
Bounds hull(const Bounds& a, const Bounds& b);
/// `operands` has the bounds of each of the node's `args`. Nothing is known of a load or of an integer.
Bounds bounds_of(const Expr& node, const std::vector<Bounds>& operands);

}  // namespace nt
