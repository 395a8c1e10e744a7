// Reductions and scans along axes.
#pragma once

#include <string_view>

#include "graph/ops/elementwise.hpp"

namespace nt::ops {

struct Reduction {
  Reducer reducer = Reducer::sum;
  bool keep_axes = true;  ///< Leave the reduced axes in the shape, with extent 1.
  std::string_view name;  ///< For the label. A step of a larger operator has none.
  UnaryFunction before;   ///< Applied to each element, if given.
  UnaryFunction after;    ///< Applied to the result, if given.
};

Tensor reduce_axes(Graph& graph, const Tensor& x, const Axes& axes, const Reduction& how);
Tensor mean(Graph& graph, const Tensor& x, const Axes& axes, bool keep_axes, std::string_view name = "mean");
Tensor log_sum_exp(Graph& graph, const Tensor& x, const Axes& axes, bool keep_axes);
/// argmax or argmin: the first position of the extreme, or the last.
Tensor find_extreme(Graph& graph, const Tensor& x, int64_t axis, Reducer reducer, bool keep_axis, bool last);

/// Running sums or products. An exclusive one leaves each element out of its own result.
Tensor scan(Graph& graph, const Tensor& x, int64_t axis, Reducer reducer, bool exclusive, bool reverse);
/// The logarithm of the running sum of e^x.
Tensor running_log_sum_exp(Graph& graph, const Tensor& x, int64_t axis);

}  // namespace nt::ops
