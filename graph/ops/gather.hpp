// Operators that read at positions given by another tensor. A position that is out
// of range is an error, at once if it is a constant and otherwise at run time.
#pragma once

#include "graph/ops/operands.hpp"

namespace nt::ops {

/// What a negative position means.
enum class Negative : uint8_t { from_end, error };

/// A position read from data, as an index into an axis of this extent.
Index checked_position(const Expr& position, const Extent& extent, Negative negative = Negative::from_end);

/// Replaces the axis by the axes of `positions`, without the batch axes that both tensors start with.
Tensor gather(Graph& graph, const Tensor& x, const Tensor& positions, int64_t axis, int64_t batch_axes = 0,
              Negative negative = Negative::from_end);
/// Has the shape of `positions`, each of which replaces one coordinate of its own place.
Tensor gather_elements(Graph& graph, const Tensor& x, const Tensor& positions, int64_t axis);
/// Each row of `positions` holds the coordinates that follow the batch axes, which both tensors share.
Tensor gather_nd(Graph& graph, const Tensor& x, const Tensor& positions, int64_t batch_axes,
                 Negative negative = Negative::from_end);
/// Reverses the first lengths[b] steps of each batch entry b.
Tensor reverse_sequences(Graph& graph, const Tensor& x, const Tensor& lengths, int64_t batch_axis, int64_t time_axis);

}  // namespace nt::ops
