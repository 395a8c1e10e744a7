#include "graph/ops/convolution.hpp"

#include <algorithm>

#include "graph/ops/movement.hpp"

namespace nt::ops {
namespace {

void check_kernel(const Tensor& x, const Tensor& weights, const Window& window) {
  window.check(x.shape);
  require(weights.rank() == x.rank() && part(weights.shape, 2, x.rank()) == window.kernel,
          "weights of shape {} do not hold a {} kernel", to_string(weights.shape), to_string(window.kernel));
}

Tensor labelled_conv(Graph& graph, std::string label, const Tensor& x, const Tensor& weights, const Window& window,
                     int64_t groups) {
  const int64_t outputs = weights.shape[0];
  const int64_t inputs_per_group = weights.shape[1];
  const Shape shape = joined({x.shape[0], outputs}, window.positions(graph, x.shape));
  if (outputs == 0) return zeros(graph, x.type, shape);
  return graph.compute(std::move(label), shape, [&](const Indices& i) {
    const std::vector<Var> axes = fresh_vars(joined(window.kernel, {inputs_per_group}));
    const Indices tap = part(to_indices(axes), 0, window.rank());
    const Index channel = i[1] / (outputs / groups) * inputs_per_group + axes.back();
    return reduce(Reducer::sum, axes,
                  load(x, with(window.source(i, tap), 1, channel)) * load(weights, joined({i[1], axes.back()}, tap)));
  });
}

}  // namespace

Tensor conv(Graph& graph, const Tensor& x, const Tensor& weights, const Window& window, int64_t groups) {
  check_kernel(x, weights, window);
  const int64_t outputs = weights.shape[0];
  require(groups > 0 && outputs % groups == 0 && checked_product(weights.shape[1], groups) == x.shape[1],
          "weights of shape {} in {} group(s) do not fit an input of shape {}", to_string(weights.shape), groups,
          to_string(x.shape));
  const std::string operands = fmt::format("{} {}", window.describe(), to_string(x.shape));
  std::string label = fmt::format("conv{}d {} -> {}", window.rank(), operands, outputs);
  if (groups > 1) label += fmt::format(" in {} groups", groups);
  if (groups > 1 && groups == x.shape[1]) {
    label = "depthwise " + operands + (outputs == groups ? "" : fmt::format(" -> {}", outputs));
  }
  return labelled_conv(graph, label, x, weights, window, groups);
}

// Output positions that are equal modulo the stride (a phase) use the same taps. So this is a plain convolution with
// a set of channels for each phase, then interleaved, and none of the zeros between inputs is ever multiplied.
Tensor conv_transpose(Graph& graph, const Tensor& x, const Tensor& weights, const Window& window, int64_t groups) {
  check_kernel(x, weights, window);
  require(groups > 0 && weights.shape[0] == x.shape[1] && x.shape[1] % groups == 0,
          "weights of shape {} in {} group(s) do not fit an input of shape {}", to_string(weights.shape), groups,
          to_string(x.shape));
  const int rank = window.rank();
  const int64_t outputs = checked_product(weights.shape[1], groups);
  const int64_t inputs_per_group = x.shape[1] / groups;
  const int64_t phases = element_count(window.strides);

  Shape shape{x.shape[0], outputs};
  Window plain = Window::of(window.kernel);
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis];
    const Extent extent = x.shape[axis + 2];
    shape.push_back((extent - 1) * stride + window.span(axis) - window.before[axis] - window.after[axis]);
    require(graph.is_counted(shape.back()) ? require_at_most(graph, 0, shape.back()) : shape.back() > 0,
            "the padding leaves no output");
    plain.kernel[axis] = stride == 1 ? int64_t{window.kernel[axis]} : ceil_div(window.span(axis), stride);
    if (stride == 1) plain.dilations[axis] = window.dilations[axis];
    plain.before[axis] = plain.span(axis) - 1 - floor_div(window.before[axis], stride);
    plain.after[axis] = (shape.back() - 1 + window.before[axis]) / stride + 1 - extent;
    shape.back() = larger(shape.back(), 0);
  }
  if (is_empty(shape) || inputs_per_group == 0) return zeros(graph, x.type, shape);

  const Shape by_group{groups, phases, weights.shape[1]};  // A phase's channels stay together, for vectors.
  const Shape by_phase = joined({checked_product(outputs, phases), inputs_per_group}, plain.kernel);
  const Tensor taps = graph.compute("", by_phase, [&](const Indices& i) {
    const Indices place = unflatten(i[0], by_group);
    const Indices phase = unflatten(place[1], window.strides);
    Indices source{place[0] * inputs_per_group + i[1], place[2]};
    Index between_taps = 0;
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t dilation = window.strides[axis] == 1 ? Extent(1) : window.dilations[axis];
      const Index offset = (Index(plain.kernel[axis] - 1) - i[axis + 2]) * window.strides[axis] + phase[axis];
      source.push_back(offset / dilation);
      between_taps = between_taps + offset % dilation;
    }
    return select(in_range(between_taps, 1), load(weights, source), real_constant(weights.type, 0));
  });
  const std::string label =
      fmt::format("conv{}d_transpose {} {} -> {}", rank, window.describe(), to_string(x.shape), outputs);
  return view(graph, labelled_conv(graph, label, x, taps, plain, groups), shape, [&](Indices i) {
    Indices phase;
    for (int axis = 0; axis < rank; ++axis) {
      const Index position = i[axis + 2] + floor_mod(window.before[axis], window.strides[axis]);
      phase.push_back(position % window.strides[axis]);
      i[axis + 2] = position / window.strides[axis];
    }
    return with(i, 1, flatten({i[1] / by_group[2], flatten(phase, window.strides), i[1] % by_group[2]}, by_group));
  });
}

Tensor add_up_blocks(Graph& graph, const Tensor& blocks, const Shape& image, const Window& window) {
  require_rank(blocks, 3, "the blocks");
  const int64_t taps = element_count(window.kernel);
  require(taps > 0 && blocks.shape[1] % taps == 0, "{} rows are no whole number of blocks of {}", blocks.shape[1],
          taps);
  const Shape shape = joined({blocks.shape[0], blocks.shape[1] / taps}, image);
  const Shape positions = window.positions(graph, shape);
  require_shape(graph, blocks, with(blocks.shape, 2, size_of(positions)), "the blocks");
  return graph.compute("col2im " + to_string(shape), shape, [&](const Indices& i) {
    const std::vector<Var> tap = fresh_vars(window.kernel);
    Indices block;
    Expr covers = integer_constant(DType::boolean, 1);
    for (int axis = 0; axis < window.rank(); ++axis) {
      const Index start = i[axis + 2] + window.before[axis] - Index(tap[axis]) * window.dilations[axis];
      block.push_back(start / window.strides[axis]);
      covers = both(covers, both(in_range(start % window.strides[axis], 1), in_range(block.back(), positions[axis])));
    }
    const Expr element =
        load(blocks, {i[0], i[1] * taps + flatten(to_indices(tap), window.kernel), ordinal(block, positions)});
    return reduce(Reducer::sum, tap, select(covers, element, constant_like(element, 0)));
  });
}

}  // namespace nt::ops
