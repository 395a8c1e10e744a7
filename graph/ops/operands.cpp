#include "graph/ops/operands.hpp"

#include <algorithm>

namespace nt::ops {

void require_rank(const Tensor& x, int rank, std::string_view role) {
  require(x.rank() == rank, "{} must have {} dimensions, but its shape is {}", role, rank, to_string(x.shape));
}

void require_shape(const Tensor& x, const Shape& shape, std::string_view role) {
  require(x.shape == shape, "{} must have the shape {}, not {}", role, to_string(shape), to_string(x.shape));
}

void require_shape(Graph& graph, const Tensor& x, const Shape& shape, std::string_view role) {
  if (!common_shape(graph, x.shape, shape)) require_shape(x, shape, role);
}

bool require_at_most(Graph& graph, const Extent& a, const Extent& b) {
  return graph.require_equal(smaller(a, b), a).has_value();
}

void require_bounded(const Extent& value, std::string_view role) {
  require(value >= -max_elements && value <= max_elements, "{} {} is too large", role, value);
}

Extent checked_product(const Extent& a, const Extent& b) { return size_of({a, b}); }

int resolve_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} does not exist in a tensor of {} dimensions", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes resolve_axes(const Axes& axes, int rank) {
  Axes resolved;
  for (const int64_t axis : axes) {
    const int position = resolve_axis(axis, rank);
    require(std::ranges::count(resolved, position) == 0, "axis {} is given twice", position);
    resolved.push_back(position);
  }
  return resolved;
}

Axes axis_range(int first, int end) {
  Axes axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

std::optional<Shape> common_shape(Graph& graph, const Shape& a, const Shape& b) {
  if (a.size() != b.size()) return std::nullopt;
  Shape common;
  for (size_t i = 0; i < a.size(); ++i) {
    const std::optional<Extent> extent = graph.require_equal(a[i], b[i]);
    if (!extent) return std::nullopt;
    common.push_back(*extent);
  }
  return common;
}

Shape broadcast_shapes(Graph& graph, const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(graph, b, a);
  Shape result = a;
  for (size_t i = 0; i < b.size(); ++i) {
    Extent& extent = result[a.size() - b.size() + i];
    if (b[i] == 1) continue;
    // An extent that is 1 unless it is 0, as that of x[:1] is, has its one element wherever the other has any.
    if (const bool is_slim = b[i].most() <= 1; (is_slim ? b[i] : extent).varies() && is_slim != (extent.most() <= 1)) {
      const Extent slim = is_slim ? b[i] : extent, wide = is_slim ? extent : b[i];
      if (require_at_most(graph, smaller(wide, 1), slim)) {
        extent = wide;
        continue;
      }
    }
    const std::optional<Extent> common = extent == 1 ? b[i] : graph.require_equal(extent, b[i]);
    require(common.has_value(), "the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    extent = *common;
  }
  return result;
}

Indices broadcast_indices(const Shape& shape, const Indices& indices) {
  Indices result = part(indices, std::ssize(indices) - std::ssize(shape), std::ssize(indices));
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1 || (shape[i].varies() && shape[i].most() <= 1)) result[i] = 0;
  }
  return result;
}

Expr broadcast_load(const Graph& graph, const Tensor& x, const Indices& indices) {
  if (!graph.is_constant(x) || size_of(x.shape) != 1) return load(x, broadcast_indices(x.shape, indices));
  const Array value = graph.value(x);
  return is_float(x.type) ? real_constant(x.type, value.real(0)) : integer_constant(x.type, value.integer(0));
}

Tensor zeros(Graph& graph, DType type, const Shape& shape) {
  return graph.compute("", shape, [&](const Indices&) { return real_constant(type, 0); });
}

Tensor integer_table(Graph& graph, const Shape& shape, const std::vector<int64_t>& values) {
  return graph.constant(Array::of_integers(DType::i64, shape, values));
}

}  // namespace nt::ops
