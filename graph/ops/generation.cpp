#include "graph/ops/generation.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/scalar.hpp"

namespace nt::ops {
namespace {

int64_t range_length(const Array& start, const Array& limit, const Array& step, DType quotient) {
  require(step.real(0) != 0, "the step cannot be 0");
  double length = 0;
  if (is_float(start.type())) {
    const double distance = real_constant(quotient, limit.real(0) - start.real(0))->real;
    length = std::ceil(real_constant(quotient, distance / step.real(0))->real);
  } else {
    // Wide enough for the difference of any two int64 values.
    const long double distance = static_cast<long double>(limit.integer(0)) - start.integer(0);
    length = static_cast<double>(std::ceil(distance / step.integer(0)));
  }
  require(length <= max_elements, "the range has too many elements");
  return static_cast<int64_t>(std::max(0.0, length));
}

Expr literal(const Array& value) {
  return is_float(value.type()) ? real_constant(value.type(), value.real(0))
                                : integer_constant(value.type(), value.integer(0));
}

/// The value of a tensor of one element, if that is a whole number which depends on nothing but sizes.
std::optional<Extent> whole_number(const Graph& graph, const Tensor& x) {
  if (size_of(x.shape) != 1) return std::nullopt;
  if (const std::optional<Shape> sizes = graph.sizes(x)) return sizes->front();
  if (!graph.is_constant(x)) return std::nullopt;
  const double value = graph.value(x).real(0);
  if (value != std::floor(value) || std::abs(value) > max_elements) return std::nullopt;
  return static_cast<int64_t>(value);
}

}  // namespace

Tensor range(Graph& graph, const Array& start, const Array& limit, const Array& step, DType quotient) {
  require(start.size() == 1 && limit.size() == 1 && step.size() == 1,
          "the start, the limit and the step must be scalars");
  return graph.compute("", {range_length(start, limit, step, quotient)}, [&](const Indices& i) {
    return literal(start) + cast(start.type(), index_value(i[0])) * literal(step);
  });
}

std::optional<Tensor> size_range(Graph& graph, const Tensor& first, const Tensor& end, const Tensor& stride) {
  if (graph.is_constant(first) && graph.is_constant(end)) return std::nullopt;
  const std::optional<Extent> start = whole_number(graph, first), limit = whole_number(graph, end);
  const std::optional<Extent> by = whole_number(graph, stride);
  if (!start || !limit || !by) return std::nullopt;
  const int64_t step = *by;
  require(step != 0, "the step cannot be 0");
  const Extent length = larger(0, ceil_div(step > 0 ? *limit - *start : *start - *limit, std::abs(step)));
  return graph.compute("", {length},
                       [&](const Indices& i) { return cast(first.type, index_value(i[0] * step + *start)); });
}

Tensor one_hot(Graph& graph, const Tensor& classes, int64_t depth, int64_t axis, const Tensor& on, const Tensor& off,
               bool from_end) {
  require(on.rank() == 0 && off.rank() == 0, "the values must be scalars");
  const int along = resolve_axis(axis, classes.rank() + 1);
  Shape shape = classes.shape;
  shape.insert(shape.begin() + along, depth);
  return graph.compute("one_hot " + to_string(shape), shape, [&](const Indices& i) {
    const Expr given = cast(DType::i64, load(classes, joined(part(i, 0, along), part(i, along + 1, std::ssize(i)))));
    Expr hit = equal(given, index_value(i[along]));
    if (from_end) hit = either(hit, equal(given, index_value(i[along] - depth)));
    return select(hit, broadcast_load(graph, on, {}), broadcast_load(graph, off, {}));
  });
}

}  // namespace nt::ops
