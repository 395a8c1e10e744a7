#include "graph/ops/resize.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/elementwise.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"

namespace nt::ops {
namespace {

/// Filters up to this wide are written out, so that they fuse like elementwise operators.
constexpr int64_t widest_unrolled_filter = 4;

Expr real_index(const Index& index) { return cast(DType::f64, index_value(index)); }

/// What depends only on positions is worked out at import, or in each run if a size varies.
Tensor position_table(Graph& graph, const Shape& shape, const ElementFunction& element) {
  const Tensor table = graph.compute("", shape, element);
  return graph.is_constant(table) ? graph.constant(graph.value(table)) : table;
}

Tensor sources_of(Graph& graph, const ResizeAxis& along, const Extent& count) {
  const Tensor sources =
      position_table(graph, {count}, [&](const Indices& i) { return along.source(real_index(i[0])); });
  if (!graph.is_constant(sources)) return sources;
  const Array values = graph.value(sources);
  for (int64_t i = 0; i < values.size(); ++i) require(std::isfinite(values.real(i)), "a coordinate is not finite");
  return sources;
}

Expr clamped_position(const Expr& position, const Extent& extent) {
  return cast(DType::i64, relu(minimum(position, real_index(extent - 1))));
}

Tensor nearest_positions(Graph& graph, const Tensor& sources, Rounding rounding, const Extent& extent) {
  return position_table(graph, sources.shape, [&](const Indices& i) {
    const Expr source = load(sources, i);
    if (rounding == Rounding::half_down) return clamped_position(unary(Op::ceil, source - 0.5), extent);
    if (rounding == Rounding::half_up) return clamped_position(unary(Op::floor, source + 0.5), extent);
    return clamped_position(unary(rounding == Rounding::ceil ? Op::ceil : Op::floor, source), extent);
  });
}

/// How often each input element is repeated, if that is all that happens along an axis whose size varies.
std::optional<int64_t> repeats_of(Graph& graph, const ResizeAxis& along, Rounding rounding, const Extent& extent) {
  const std::optional<Extent> times = exact_quotient(along.extent, extent);
  if (!extent.varies() || !times || times->varies()) return std::nullopt;
  const Tensor longest =
      nearest_positions(graph, sources_of(graph, along, along.extent.most()), rounding, extent.most());
  if (!graph.is_constant(longest)) return std::nullopt;
  const Array positions = graph.value(longest);
  for (int64_t i = 0; i < positions.size(); ++i) {
    if (positions.integer(i) != i / times->most()) return std::nullopt;
  }
  return times->most();
}

Index nearest_index(Graph& graph, const ResizeAxis& along, Rounding rounding, const Index& at, const Extent& extent) {
  if (const std::optional<int64_t> times = repeats_of(graph, along, rounding, extent)) return at / *times;
  const Tensor positions = nearest_positions(graph, sources_of(graph, along, along.extent), rounding, extent);
  if (!graph.is_constant(positions)) return lookup(load(positions, {at}), extent);
  return table_index(graph, graph.value(positions).integers(), at, extent.most());
}

Tensor resize_nearest(Graph& graph, const std::string& label, const Tensor& x, const std::vector<ResizeAxis>& axes,
                      const Shape& shape, Rounding rounding) {
  return graph.compute(label, shape, [&](Indices i) {
    for (const ResizeAxis& along : axes) {
      i[along.axis] = nearest_index(graph, along, rounding, i[along.axis], x.shape[along.axis]);
    }
    return load(x, i);
  });
}

Expr filter_weight(const Expr& distance, const ResizeOptions& options) {
  if (options.interpolation == Interpolation::linear) return relu(1 - distance);
  return cubic_weight(distance, options.cubic_sharpness);
}

/// Below 1 where the filter is widened.
double filter_squeeze(const ResizeAxis& along, const ResizeOptions& options) {
  return options.antialias ? std::min(along.scale.value(), 1.0) : 1;
}

/// The taps on each side of a coordinate.
int64_t filter_reach(const ResizeAxis& along, const ResizeOptions& options) {
  const double reach = (options.interpolation == Interpolation::linear ? 1 : 2) / filter_squeeze(along, options);
  return static_cast<int64_t>(std::ceil(reach));
}

/// For each output position and tap.
struct Filter {
  Tensor positions;
  Tensor weights;
};

Filter make_filter(Graph& graph, const Tensor& x, const ResizeAxis& along, const ResizeOptions& options) {
  const Extent extent = x.shape[along.axis];
  const int64_t reach = filter_reach(along, options);
  const Shape shape{along.extent, 2 * reach};
  const Tensor sources = sources_of(graph, along, along.extent);
  const auto source = [&](const Indices& i) {
    return minimum(maximum(load(sources, {i[0]}), real_index(-1)), real_index(extent));
  };
  const auto tap = [&](const Indices& i) { return unary(Op::floor, source(i)) + real_index(i[1] - reach + 1); };
  const Tensor raw = graph.compute("", shape, [&](const Indices& i) {
    const Expr weight = filter_weight(unary(Op::abs, tap(i) - source(i)) * filter_squeeze(along, options), options);
    if (!options.exclude_outside) return weight;
    return select(both(above(tap(i), -1), less(tap(i), real_index(extent))), weight, constant_like(weight, 0));
  });
  const Tensor totals = reduce_axes(graph, raw, {1}, {});
  return {position_table(graph, shape, [&](const Indices& i) { return clamped_position(tap(i), extent); }),
          position_table(graph, shape, [&](const Indices& i) {
            const Expr total = load(totals, {i[0], 0});
            return cast(x.type, select(equal(total, 0), load(raw, i), load(raw, i) / total));
          })};
}

Tensor filter_axis(Graph& graph, const std::string& label, const Tensor& x, const ResizeAxis& along,
                   const ResizeOptions& options) {
  const Filter filter = make_filter(graph, x, along, options);
  const int64_t taps = filter.weights.shape[1];
  return graph.compute(label, with(x.shape, along.axis, along.extent), [&](const Indices& i) {
    const auto term = [&](const Index& tap) {
      const Indices entry{i[along.axis], tap};
      const Index source = lookup(load(filter.positions, entry), x.shape[along.axis]);
      return load(x, with(i, along.axis, source)) * load(filter.weights, entry);
    };
    if (taps > widest_unrolled_filter) {
      const Var tap = fresh_var(taps);
      return reduce(Reducer::sum, {tap}, term(tap));
    }
    Expr sum = term(0);
    for (int64_t tap = 1; tap < taps; ++tap) sum = sum + term(tap);
    return sum;
  });
}

Tensor extrapolate(Graph& graph, const Tensor& resized, const ResizeAxis& along, const Extent& extent, double value) {
  const Tensor sources = sources_of(graph, along, along.extent);
  const Tensor inside = position_table(graph, sources.shape, [&](const Indices& i) {
    const Expr source = load(sources, i);
    return both(apply(Op::le, {real_index(0), source}), apply(Op::le, {source, real_index(extent - 1)}));
  });
  if (graph.is_constant(inside) && std::ranges::count(graph.value(inside).integers(), 0) == 0) return resized;
  return graph.compute("", resized.shape, [&](const Indices& i) {
    return select(load(inside, {i[along.axis]}), load(resized, i), real_constant(resized.type, value));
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
    require(
        is_nearest || !options.antialias || along.scale,
        "antialiasing needs a fixed scale, but {} is resized to {}\n  give those sizes one value with --dim or --shape",
        x.shape[along.axis], along.extent);
    const int64_t longest = along.extent.most();
    require_table(is_nearest ? Shape{longest} : Shape{longest, 2 * filter_reach(along, options)}, "the resized axis");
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
