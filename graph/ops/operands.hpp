// Checks and index arithmetic on an operator's operands. Every operator throws InputError for bad ones.
#pragma once

#include <fmt/core.h>

#include <vector>

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/graph.hpp"

namespace nt::ops {

/// Positions of dimensions. Operators accept negative ones, which count from the end.
using Axes = std::vector<int64_t>;

template <typename... Args>
void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

void require_rank(const Tensor& x, int rank, std::string_view role);
void require_shape(const Tensor& x, const Shape& shape, std::string_view role);
/// The same, but leaves to each run what depends on its sizes.
void require_shape(Graph& graph, const Tensor& x, const Shape& shape, std::string_view role);
/// Makes a run fail unless a ≤ b in it. False if that never holds.
bool require_at_most(Graph& graph, const Extent& a, const Extent& b);
/// Refuses a size or offset so large that arithmetic on it could overflow.
void require_bounded(const Extent& value, std::string_view role);
Extent checked_product(const Extent& a, const Extent& b);

int resolve_axis(int64_t axis, int rank);
/// Keeps their order, and refuses repeats.
Axes resolve_axes(const Axes& axes, int rank);
/// first, first + 1, ..., end - 1.
Axes axis_range(int first, int end);

template <typename T>
std::vector<T> part(const std::vector<T>& all, int64_t first, int64_t end) {
  return {all.begin() + first, all.begin() + end};
}

template <typename T>
std::vector<T> joined(std::vector<T> front, const std::vector<T>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

/// A copy with one entry replaced.
template <typename T>
std::vector<T> with(std::vector<T> all, int position, const std::type_identity_t<T>& value) {
  all[position] = value;
  return all;
}

/// The shape that both have. Where that depends on a run's sizes, the run checks it. Nothing if they surely differ.
std::optional<Shape> common_shape(Graph& graph, const Shape& a, const Shape& b);
/// NumPy's broadcasting. An extent that can be more than 1 is never stretched, even in a run where it is 1.
Shape broadcast_shapes(Graph& graph, const Shape& a, const Shape& b);
/// Where a tensor of this shape is read, for the element at `indices` of the broadcast result.
Indices broadcast_indices(const Shape& shape, const Indices& indices);
/// That element. A constant of one element is given as its value, so it needs no memory at run time.
Expr broadcast_load(const Graph& graph, const Tensor& x, const Indices& indices);

Tensor zeros(Graph& graph, DType type, const Shape& shape);
Tensor integer_table(Graph& graph, const Shape& shape, const std::vector<int64_t>& values);

}  // namespace nt::ops
