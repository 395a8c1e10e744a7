// Operators that only move elements, to places that do not depend on data.
#pragma once

#include <functional>

#include "graph/ops/operands.hpp"

namespace nt::ops {

/// The tensor whose element i is x[source(i)], or zero outside x.
Tensor view(Graph& graph, const Tensor& x, const Shape& shape, const std::function<Indices(const Indices&)>& source);

/// One extent may be -1, for whatever is left.
Tensor reshape(Graph& graph, const Tensor& x, Shape shape);
Tensor transpose(Graph& graph, const Tensor& x, const Axes& order);
Tensor squeeze(Graph& graph, const Tensor& x, const Axes& axes);
/// The axes of extent 1. Refuses an extent that is 1 only in some runs.
Axes unit_axes(const Tensor& x);
/// The axes are positions in the result.
Tensor unsqueeze(Graph& graph, const Tensor& x, const Axes& axes);
Tensor expand(Graph& graph, const Tensor& x, const Shape& shape);
Tensor tile(Graph& graph, const Tensor& x, const Shape& repeats);

/// As Python's start:end:step, except that a start before the beginning is the first element for any step.
struct Slice {
  int64_t axis = 0;
  Extent start;
  Extent end;
  int64_t step = 1;
};

Tensor slice(Graph& graph, const Tensor& x, const std::vector<Slice>& slices);
/// One position of an axis, without that axis.
Tensor take(Graph& graph, const Tensor& x, int64_t axis, int64_t position);
std::vector<Tensor> split(Graph& graph, const Tensor& x, int64_t axis, const Shape& sizes);
Tensor concat(Graph& graph, const std::vector<Tensor>& parts, int64_t axis);
/// Joins along a new axis.
Tensor stack(Graph& graph, std::vector<Tensor> parts, int64_t axis);

/// `symmetric` mirrors the edge element too, and `reflect` does not.
enum class PadMode : uint8_t { constant, edge, reflect, symmetric, wrap };

/// Negative amounts crop. `fill` is an element of x's type.
Tensor pad(Graph& graph, const Tensor& x, const Shape& before, const Shape& after, PadMode mode, const Expr& fill);
/// The index that a table of positions in [0, extent) gives for `index`; linear where the table allows.
Index table_index(Graph& graph, const std::vector<int64_t>& table, const Index& index, int64_t extent);

/// On NCHW. With `channel_major` the channel axis is (channel, row, column), else (row, column, channel).
Tensor depth_to_space(Graph& graph, const Tensor& x, int64_t block, bool channel_major);
Tensor space_to_depth(Graph& graph, const Tensor& x, int64_t block, bool channel_major = false);

}  // namespace nt::ops
