// The one description of a matrix product, convolution or pooling, which passes and sketches read in place of
// recognising it themselves. In
//
//     out[n, y, k] = relu(sum(t, c; x[n, y + t, c] * w[t, c, k]) + bias[k])
//
// the operands are the loads of x and w, the rows are n and y, the column is k, the depth is c, and y with t is a
// window. All that surrounds the sum is the epilogue.
#pragma once

#include <optional>
#include <vector>

#include "graph/expr/expr.hpp"

namespace nt {

/// An axis of the result that slides over an operand, so that neighbouring results share some of its elements.
struct SlidingWindow {
  Var axis;
  Var taps;            ///< The reduction's axis within the window.
  int64_t stride = 1;  ///< In taps. It is less than their number.

  /// The number of elements that so many neighbouring results read.
  template <typename Count>
  Count points(const Count& results) const {
    return (results - 1) * stride + taps.extent;
  }
};

struct Contraction {
  Expr reduction;
  std::vector<Expr> operands;  ///< The two factors of a sum of products. Any other reduction has one: its term.

  // The axes of the result, each kind in the stage's order.
  std::vector<Var> rows;     ///< Those that only the first operand uses.
  std::vector<Var> columns;  ///< Those that only the second uses.
  std::vector<Var> batch;    ///< Those that both use, or neither.

  // The axes of the reduction.
  std::vector<SlidingWindow> windows;
  std::vector<Var> depth;  ///< Those that are no window's taps.

  bool is_product() const { return operands.size() == 2; }
  /// The most terms that make one result.
  int64_t steps() const { return capacity_of(extents_of(reduction->axes)); }
  /// The distinct loads in the operands.
  std::vector<Expr> loads() const;
  /// Exchanges the factors of a product, and with them its rows and columns.
  void swap_operands();
  /// The reduction with other operands.
  Expr with_operands(const std::vector<Expr>& others) const;
};

/// The expression's reduction, if it has just one and that gives a value, not a position. Otherwise null.
Expr sole_reduction(const Expr& expr);
bool is_sum_of_products(const Expr& node);

/// Describes any reduction, in a stage with these axes.
Contraction describe_reduction(const std::vector<Var>& axes, const Expr& reduction);
/// Describes the sole reduction of a stage, if it has one.
std::optional<Contraction> find_contraction(const std::vector<Var>& axes, const Expr& body);

}  // namespace nt
