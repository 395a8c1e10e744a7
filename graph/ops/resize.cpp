#include "graph/ops/resize.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/elementwise.hpp"
#include "graph/ops/movement.hpp"

namespace nt::ops {
namespace {

/// Filters up to this wide are written out, so that they fuse like elementwise operators.
constexpr int64_t widest_unrolled_filter = 4;

double source_at(const ResizeAxis& along, int64_t position) {
  const double source = along.source(position);
  require(std::isfinite(source), "a coordinate is not finite");
  return source;
}

int64_t nearest_position(double source, Rounding rounding, int64_t extent) {
  double position = rounding == Rounding::ceil ? std::ceil(source) : std::floor(source);
  if (rounding == Rounding::half_down) position = std::ceil(source - 0.5);
  if (rounding == Rounding::half_up) position = std::floor(source + 0.5);
  return static_cast<int64_t>(std::clamp(position, 0.0, static_cast<double>(extent - 1)));
}

Tensor resize_nearest(Graph& graph, const std::string& label, const Tensor& x, const std::vector<ResizeAxis>& axes,
                      const Shape& shape, Rounding rounding) {
  return graph.compute(label, shape, [&](Indices i) {
    for (const ResizeAxis& along : axes) {
      std::vector<int64_t> table;
      for (int64_t k = 0; k < along.extent; ++k) {
        table.push_back(nearest_position(source_at(along, k), rounding, x.shape[along.axis]));
      }
      i[along.axis] = table_index(graph, table, i[along.axis], x.shape[along.axis]);
    }
    return load(x, i);
  });
}

double filter_weight(double distance, const ResizeOptions& options) {
  if (options.interpolation == Interpolation::linear) return std::max(0.0, 1 - distance);
  return cubic_weight(real_constant(DType::f64, distance), options.cubic_sharpness)->real;
}

/// Below 1 where the filter is widened.
double filter_squeeze(const ResizeAxis& along, const ResizeOptions& options) {
  return options.antialias ? std::min(along.scale, 1.0) : 1;
}

/// The taps on each side of a coordinate.
int64_t filter_reach(const ResizeAxis& along, const ResizeOptions& options) {
  const double reach = (options.interpolation == Interpolation::linear ? 1 : 2) / filter_squeeze(along, options);
  return static_cast<int64_t>(std::ceil(reach));
}

Tensor filter_axis(Graph& graph, const std::string& label, const Tensor& x, const ResizeAxis& along,
                   const ResizeOptions& options) {
  const int64_t extent = x.shape[along.axis];
  const double squeeze = filter_squeeze(along, options);
  const int64_t reach = filter_reach(along, options);
  const Shape table_shape{along.extent, 2 * reach};
  std::vector<int64_t> positions;
  std::vector<double> weights;
  for (int64_t position = 0; position < along.extent; ++position) {
    const double source = std::clamp(source_at(along, position), -1.0, static_cast<double>(extent));
    const int64_t first = static_cast<int64_t>(std::floor(source)) - reach + 1;
    double total = 0;
    for (int64_t tap = first; tap < first + 2 * reach; ++tap) {
      const bool dropped = std::clamp<int64_t>(tap, 0, extent - 1) != tap && options.exclude_outside;
      positions.push_back(std::clamp<int64_t>(tap, 0, extent - 1));
      total += weights.emplace_back(
          dropped ? 0 : filter_weight(std::abs(static_cast<double>(tap) - source) * squeeze, options));
    }
    for (int64_t k = 1; k <= 2 * reach && total != 0; ++k) weights[weights.size() - k] /= total;
  }
  const Tensor position_table = integer_table(graph, table_shape, positions);
  const Tensor weight_table = graph.constant(Array::of_reals(x.type, table_shape, weights));
  return graph.compute(label, with(x.shape, along.axis, table_shape[0]), [&](const Indices& i) {
    const auto term = [&](const Index& tap) {
      const Indices entry{i[along.axis], tap};
      return load(x, with(i, along.axis, lookup(load(position_table, entry), extent))) * load(weight_table, entry);
    };
    if (2 * reach > widest_unrolled_filter) {
      const Var tap = fresh_var(2 * reach);
      return reduce(Reducer::sum, {tap}, term(tap));
    }
    Expr sum = term(0);
    for (int64_t tap = 1; tap < 2 * reach; ++tap) sum = sum + term(tap);
    return sum;
  });
}

Tensor extrapolate(Graph& graph, const Tensor& resized, const ResizeAxis& along, int64_t extent, double value) {
  std::vector<int64_t> inside;
  for (int64_t position = 0; position < along.extent; ++position) {
    const double source = source_at(along, position);
    inside.push_back(source >= 0 && source <= static_cast<double>(extent - 1));
  }
  if (std::ranges::count(inside, 0) == 0) return resized;
  const Tensor table = graph.constant(Array::of_integers(DType::boolean, {std::ssize(inside)}, inside));
  return graph.compute("", resized.shape, [&](const Indices& i) {
    return select(load(table, {i[along.axis]}), load(resized, i), real_constant(resized.type, value));
  });
}

}  // namespace

Expr cubic_weight(const Expr& distance, double sharpness) {
  const Expr near = (distance * (sharpness + 2) - (sharpness + 3)) * square(distance) + 1;
  const Expr far = (distance - 1) * square(distance - 2) * sharpness;
  return select(below(distance, 1), near, select(below(distance, 2), far, constant_like(distance, 0)));
}

Tensor resize(Graph& graph, const Tensor& x, const std::vector<ResizeAxis>& axes, const ResizeOptions& options) {
  Shape shape = x.shape;
  for (const ResizeAxis& along : axes) shape[along.axis] = along.extent;
  if (is_empty(shape)) return zeros(graph, x.type, shape);
  require(!is_empty(x.shape), "an empty tensor cannot be enlarged");
  if (axes.empty()) return x;
  const bool is_nearest = options.interpolation == Interpolation::nearest;
  for (const ResizeAxis& along : axes) {
    require_table(is_nearest ? Shape{along.extent} : Shape{along.extent, 2 * filter_reach(along, options)},
                  "the resized axis");
  }
  const std::string label = fmt::format("resize {} -> {}", to_string(x.shape), to_string(shape));
  Tensor result = x;
  if (is_nearest) {
    result = resize_nearest(graph, label, x, axes, shape, options.rounding);
  } else {
    require(is_float(x.type), "interpolating {} is not supported: its rounding is not specified", to_string(x.type));
    for (const ResizeAxis& along : axes)
      result = filter_axis(graph, &along == &axes.back() ? label : "", result, along, options);
  }
  for (const ResizeAxis& along : axes) {
    if (options.extrapolation) result = extrapolate(graph, result, along, x.shape[along.axis], *options.extrapolation);
  }
  return result;
}

}  // namespace nt::ops
