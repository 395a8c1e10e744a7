// Operators that write at positions given by another tensor, which are checked as in gather.hpp.
#pragma once

#include <optional>

#include "graph/ops/gather.hpp"

namespace nt::ops {

/// How updates combine with the element and with each other. With none, the last one wins.
using Combine = std::optional<Reducer>;

/// The inverses of gather_elements and gather_nd.
Tensor scatter_elements(Graph& graph, const Tensor& x, const Tensor& positions, const Tensor& updates, int64_t axis,
                        Combine combine);
Tensor scatter_nd(Graph& graph, const Tensor& x, const Tensor& positions, const Tensor& updates, Combine combine,
                  Negative negative = Negative::from_end);
/// Overwrites a run along the axis, from starts[b] on in batch entry b. A circular one wraps around.
Tensor overwrite_run(Graph& graph, const Tensor& x, const Tensor& starts, const Tensor& updates, int64_t axis,
                     bool circular);

}  // namespace nt::ops
