// The operators whose shape is an argument, for arguments that depend on the values in tensors. Each argument is a list
// of int64 expressions, as integer_elements gives it.
#pragma once

#include "graph/ops/elementwise.hpp"

namespace nt::ops {

/// An extent of -1 takes what is left. With `zero_copies`, one of 0 is that of x.
Tensor computed_reshape(Graph& graph, const Tensor& x, Elements shape, bool zero_copies);
Tensor computed_expand(Graph& graph, const Tensor& x, const Elements& shape);
/// As `slice`, along one axis.
Tensor computed_slice(Graph& graph, const Tensor& x, int64_t axis, const Expr& start, const Expr& end, int64_t step);
/// As `range`. Each is a tensor of one element.
Tensor computed_range(Graph& graph, const Tensor& start, const Tensor& limit, const Tensor& step);

}  // namespace nt::ops
