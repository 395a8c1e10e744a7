#include "graph/ops/regions.hpp"

#include "graph/ops/convolution.hpp"
#include "graph/ops/counts.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"

namespace nt::ops {
namespace {

/// One of the two pixels that a coordinate lies between.
struct Neighbour {
  Index position;  ///< It may be just outside the image, where a load gives zero.
  Expr weight;
};

Neighbour neighbour_of(const Expr& coordinate, const Index& side, const Extent& extent) {
  const Expr pixel = unary(Op::floor, coordinate) + cast(coordinate.type(), index_value(side));
  const Expr shifted = minimum(relu(cast(DType::i64, clamp(pixel, -1, max_elements)) + 1), index_value(extent + 1));
  return {lookup(shifted, extent + 2) - 1, 1 - unary(Op::abs, pixel - coordinate)};
}

}  // namespace

Tensor align_regions(Graph& graph, const Tensor& x, const Tensor& regions, const Tensor& images,
                     const RegionPooling& how) {
  require_rank(x, 4, "the input");
  require_rank(images, 1, "the batch indices");
  require_shape(graph, regions, {images.shape[0], 4}, "the regions");
  require(how.cells[0] > 0 && how.cells[1] > 0 && how.samples >= 0,
          "the cells must be positive, and the samples not negative");
  const Shape shape = joined({images.shape[0], x.shape[1]}, how.cells);
  if (is_empty(shape)) return zeros(graph, x.type, shape);
  const auto edge = [&](const Index& region, int axis, int end) {
    return load(regions, {region, 1 - axis + 2 * end}) * how.scale - (how.half_pixel ? 0.5 : 0);
  };
  const auto cell = [&](const Index& region, int axis) {
    const Expr side = edge(region, axis, 1) - edge(region, axis, 0);
    return (how.half_pixel ? side : maximum(side, constant_like(side, 1))) /
           static_cast<double>(how.cells[axis].most());
  };
  const auto samples = [&](const Index& region, int axis) {
    return how.samples > 0 ? real_constant(x.type, static_cast<double>(how.samples))
                           : unary(Op::ceil, cell(region, axis));
  };
  Shape most_samples(2, how.samples);
  for (int axis = 0; axis < 2 && how.samples == 0; ++axis) {
    const Tensor each =
        graph.compute("", images.shape, [&](const Indices& i) { return cast(DType::i64, samples(i[0], axis)); });
    const Tensor most = reduce_axes(graph, each, {0}, {Reducer::max, false, "samples"});
    most_samples[axis] = count_of(graph, load(most, {}), x.shape[axis + 2] + 2);
  }
  return graph.compute("roi_align " + to_string(shape), shape, [&](const Indices& i) {
    const std::vector<Var> vars = fresh_vars(joined(most_samples, {2, 2}));
    Indices source{checked_position(load(images, {i[0]}), x.shape[0], Negative::error), i[1]};
    Expr weight = real_constant(x.type, 1), is_sampled = integer_constant(DType::boolean, 1);
    for (int axis = 0; axis < 2; ++axis) {
      const auto real = [&](const Index& index) { return cast(x.type, index_value(index)); };
      const Expr within = real(i[axis + 2]) + (real(vars[axis]) + 0.5) / samples(i[0], axis);
      const Expr place = edge(i[0], axis, 0) + within * cell(i[0], axis), end = real(x.shape[axis + 2]);
      const auto [position, share] = neighbour_of(minimum(relu(place), end - 1), vars[axis + 2], x.shape[axis + 2]);
      source.push_back(position);
      weight = select(either(below(place, -1), less(end, place)), constant_like(weight, 0), weight * share);
      is_sampled = both(is_sampled, less(real(vars[axis]), samples(i[0], axis)));
    }
    const Reducer reducer = how.takes_maximum ? Reducer::max : Reducer::sum;
    const Expr all = reduce(reducer, vars, select(is_sampled, load(x, source) * weight, identity_of(reducer, x.type)));
    const Expr count = relu(samples(i[0], 0)) * relu(samples(i[0], 1));
    return select(above(count, 0), how.takes_maximum ? all : all / count, constant_like(all, 0));
  });
}

Tensor deformed_conv(Graph& graph, const Tensor& x, const Tensor& weights, const Window& window, int64_t groups,
                     const Deformation& how) {
  const Shape positions = window.positions(graph, x.shape);
  const int rank = window.rank();
  const int64_t taps = element_count(window.kernel), channels = x.shape[1];
  require(how.groups > 0 && channels > 0 && channels % how.groups == 0, "{} channels do not form {} groups of offsets",
          channels, how.groups);
  require(weights.rank() == x.rank() && part(weights.shape, 2, x.rank()) == window.kernel,
          "weights of shape {} do not hold a {} kernel", to_string(weights.shape), to_string(window.kernel));
  require_shape(graph, how.offsets, joined({x.shape[0], how.groups * taps * rank}, positions), "the offsets");
  if (how.mask) require_shape(graph, *how.mask, joined({x.shape[0], how.groups * taps}, positions), "the mask");
  // Each tap of each channel becomes a channel of its own, which a convolution of one tap then sums.
  const Shape shape = joined({x.shape[0], channels * taps}, positions);
  const Tensor sampled = graph.compute("deform " + to_string(x.shape), shape, [&](const Indices& i) {
    const Index channel = i[1] / taps, entry = channel / (channels / how.groups) * taps + i[1] % taps;
    const std::vector<Var> sides = fresh_vars(Shape(rank, 2));
    Indices source = with(window.source(i, unflatten(i[1] % taps, window.kernel)), 1, channel);
    Expr weight = how.mask ? load(*how.mask, with(i, 1, entry)) : real_constant(x.type, 1);
    for (int axis = 0; axis < rank; ++axis) {
      const Expr place =
          cast(x.type, index_value(source[axis + 2])) + load(how.offsets, with(i, 1, entry * rank + axis));
      const auto [position, share] = neighbour_of(place, sides[axis], x.shape[axis + 2]);
      source[axis + 2] = position;
      weight = weight * share;
    }
    return reduce(Reducer::sum, sides, load(x, source) * weight);
  });
  const Shape single(rank, 1);
  return conv(graph, sampled, reshape(graph, weights, joined({weights.shape[0], weights.shape[1] * taps}, single)),
              Window::of(single), groups);
}

}  // namespace nt::ops
