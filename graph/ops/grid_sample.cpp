#include "graph/ops/grid_sample.hpp"

#include "graph/ops/scalar.hpp"

namespace nt::ops {
namespace {

/// Along one axis, for each grid point and tap: the position to read, and its weight. Positions count from
/// `margin` before the image, where a load gives zero.
struct Taps {
  Tensor positions;
  Tensor weights;
  int64_t margin = 0;
};

Expr reflect(const Expr& position, double extent, bool align_corners) {
  const double period = align_corners ? std::max(1.0, 2 * extent - 2) : 2 * extent;
  const Expr phase = position - unary(Op::floor, position / period) * period;
  return select(below(phase, extent), phase, (align_corners ? period : period - 1) - phase);
}

Taps find_taps(Graph& graph, const Tensor& grid, int coordinate, const Tensor& x, Interpolation interpolation,
               Outside outside, bool align_corners) {
  const int64_t extent = x.shape[x.rank() - 1 - coordinate];
  const auto size = static_cast<double>(extent);
  const int last = grid.rank() - 1;
  const int64_t count = interpolation == Interpolation::nearest ? 1 : interpolation == Interpolation::linear ? 2 : 4;
  const auto source = [&](const Indices& i) {
    const Expr unit = load(grid, with(i, last, coordinate)) + 1;
    const Expr place = align_corners ? unit * 0.5 * (size - 1) : (unit * size - 1) * 0.5;
    // Further out every tap is outside alike, and an infinite coordinate would make the weights NaN.
    return outside == Outside::reflection ? place : clamp(place, -3, size + 2);
  };
  const auto tap = [&](const Indices& i) {
    if (count == 1) return unary(Op::round, source(i));
    return unary(Op::floor, source(i)) + cast(grid.type, index_value(i[last] + 1 - count / 2));
  };
  const Shape shape = with(grid.shape, last, count);
  const int64_t margin = outside == Outside::zeros ? 1 : 0;
  const Tensor positions = graph.compute("", shape, [&](const Indices& i) {
    const Expr place = outside == Outside::reflection ? reflect(tap(i), size, align_corners) : tap(i);
    return clamp(cast(DType::i64, place) + integer_constant(DType::i64, margin), 0,
                 static_cast<double>(extent - 1 + 2 * margin));
  });
  const Tensor weights = graph.compute("", shape, [&](const Indices& i) {
    const Expr distance = unary(Op::abs, tap(i) - source(i));
    return cast(x.type, count == 1   ? constant_like(distance, 1)
                        : count == 2 ? 1 - distance
                                     : cubic_weight(distance, -0.75));
  });
  return {positions, weights, margin};
}

}  // namespace

Tensor grid_sample(Graph& graph, const Tensor& x, const Tensor& grid, Interpolation interpolation, Outside outside,
                   bool align_corners) {
  const int rank = x.rank() - 2;
  require(rank > 0 && grid.rank() == x.rank() && graph.require_equal(grid.shape[0], x.shape[0]) &&
              grid.shape.back() == rank,
          "a grid of shape {} does not fit an input of shape {}", to_string(grid.shape), to_string(x.shape));
  require(is_float(x.type) || interpolation == Interpolation::nearest, "interpolating {} is not supported",
          to_string(x.type));
  std::vector<Taps> taps;
  for (int axis = 0; axis < rank; ++axis) {
    taps.push_back(find_taps(graph, grid, rank - 1 - axis, x, interpolation, outside, align_corners));
  }
  const Shape shape = joined(part(x.shape, 0, 2), part(grid.shape, 1, rank + 1));
  return graph.compute("grid_sample " + to_string(x.shape), shape, [&](const Indices& i) {
    const std::vector<Var> vars = fresh_vars(Shape(rank, taps[0].weights.shape.back()));
    Indices source = part(i, 0, 2);
    Expr weight;
    for (int axis = 0; axis < rank; ++axis) {
      const Indices entry = joined(joined({i[0]}, part(i, 2, rank + 2)), {vars[axis]});
      const int64_t margin = taps[axis].margin;
      source.push_back(lookup(load(taps[axis].positions, entry), x.shape[axis + 2] + 2 * margin) - margin);
      weight = weight ? weight * load(taps[axis].weights, entry) : load(taps[axis].weights, entry);
    }
    return reduce(Reducer::sum, vars, load(x, source) * weight);
  });
}

Tensor affine_grid(Graph& graph, const Tensor& maps, const Shape& extents, bool align_corners) {
  const int64_t rank = std::ssize(extents);
  require_rank(maps, 3, "theta");
  require_shape(maps, {maps.shape[0], rank, rank + 1}, "theta");
  const Shape shape = joined(joined({maps.shape[0]}, extents), {rank});
  return graph.compute("affine_grid " + to_string(shape), shape, [&](const Indices& i) {
    Expr sum = load(maps, {i[0], i.back(), rank});
    for (int64_t k = 0; k < rank; ++k) {
      const int64_t extent = extents[rank - 1 - k];
      const Expr twice = cast(maps.type, index_value(i[rank - k] * 2 + (align_corners ? 0 : 1)));
      const auto span = static_cast<double>(align_corners ? std::max<int64_t>(extent - 1, 1) : extent);
      sum = sum + load(maps, {i[0], i.back(), k}) * (twice / span - 1);
    }
    return sum;
  });
}

}  // namespace nt::ops
