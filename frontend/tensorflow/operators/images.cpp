// Operators on (batch, spatial..., channel) tensors. graph/ops puts the channel second, so each is wrapped in two
// transposes; those are views, and cost nothing.
#include <cmath>

#include "frontend/tensorflow/operators.hpp"
#include "graph/ops/convolution.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/normalization.hpp"
#include "graph/ops/pooling.hpp"
#include "graph/ops/resize.hpp"

namespace nt::tensorflow {
namespace {

using namespace ops;

/// Where a node has its channel axis.
struct Layout {
  Layout(Graph& target, const Tensor& x, bool is_last) : graph(&target), rank(x.rank()), channels_last(is_last) {
    require(rank == 4 || rank == 5, "the input must have 4 or 5 dimensions, but its shape is {}", to_string(x.shape));
  }
  Layout(Node& node, const Tensor& x)
      : Layout(node.graph, x, node.choice("data_format", {"NHWC", "NDHWC", "NCHW", "NCDHW"}).ends_with('C')) {}

  int first_spatial() const { return channels_last ? 1 : 2; }
  int channel() const { return channels_last ? rank - 1 : 1; }
  Tensor enter(const Tensor& x) const {
    return channels_last ? transpose(*graph, x, joined({0, rank - 1}, axis_range(1, rank - 1))) : x;
  }
  Tensor leave(const Tensor& y) const {
    return channels_last ? transpose(*graph, y, joined(joined({0}, axis_range(2, rank)), {1})) : y;
  }
  /// The spatial part of a list with an entry for each axis, whose other entries must be `neutral`.
  Shape spatial(const Shape& all, std::string_view role, int64_t neutral = 1) const {
    require(all.size() == rank, "the {} must cover the {} axes", role, rank);
    require(all[0] == neutral && all[channel()] == neutral, "{} along the batch or the channels are not supported",
            role);
    return part(all, first_spatial(), first_spatial() + rank - 2);
  }

  Graph* graph;
  int rank;
  bool channels_last;
};

/// Before and after for each axis, as a flat list.
void set_padding(Window& window, const Layout& layout, const Shape& amounts) {
  Shape before, after;
  for (size_t i = 0; i < amounts.size(); ++i) (i % 2 == 0 ? before : after).push_back(amounts[i]);
  window.before = layout.spatial(before, "amounts of padding", 0);
  window.after = layout.spatial(after, "amounts of padding", 0);
}

/// `input` has its channels second.
Window padded(Node& node, const Layout& layout, Window window, const Shape& input) {
  require(node.has("padding"), "the attribute \"padding\" is missing");
  const std::string_view padding = node.choice("padding", {"VALID", "SAME", "EXPLICIT"});
  const Shape amounts = node.integers("explicit_paddings");
  if (padding == "SAME") window.pad_same(input, false);
  if (padding == "EXPLICIT") set_padding(window, layout, amounts);
  window.check(input);
  return window;
}

Window window_of(Node& node, const Layout& layout, const Shape& kernel, const char* dilations = "dilations") {
  Window window = Window::of(kernel);
  window.strides = layout.spatial(node.integers("strides"), "strides");
  window.dilations = layout.spatial(node.integers(dilations, Shape(layout.rank, 1)), "dilations");
  return window;
}

/// From (kernel..., input, output) to (output, input, kernel...).
Tensor weights_of(Node& node, const Layout& layout) {
  Tensor filter = node.input(1);
  const int rank = layout.rank;
  require_rank(filter, rank, "the filter");
  require(!is_empty(filter.shape), "the filter is empty");
  if (node.definition.op.starts_with("Depthwise")) {
    filter = reshape(node.graph, filter, joined(part(filter.shape, 0, rank - 2), {1, -1}));
  }
  return transpose(node.graph, filter, joined({rank - 1, rank - 2}, axis_range(0, rank - 2)));
}

/// A plain convolution of a spread input is a dilated one of its source, once the result is put back together.
std::shared_ptr<const Spread> dilated_form(const Spread& spread, const Layout& layout, const Tensor& weights,
                                           Window window, int64_t groups) {
  Shape block = joined({1}, spread.block);
  block.resize(layout.rank, 1);
  const Window plain = Window::of(window.kernel);
  if (spread.convolve || block[layout.channel()] != 1 || window.strides != plain.strides ||
      window.dilations != plain.dilations || window.before != plain.before || window.after != plain.after) {
    return nullptr;
  }
  window.dilations = layout.spatial(block, "blocks");
  const auto whole = [size = 2 * layout.rank](const Shape& padding) {
    Shape amounts = joined({0, 0}, padding);
    amounts.resize(size, 0);
    return amounts;
  };
  const auto pads_channels = [whole, at = 2 * layout.channel()](const Shape& padding) {
    return whole(padding)[at] != 0 || whole(padding)[at + 1] != 0;
  };
  if (pads_channels(spread.padding)) return nullptr;
  Spread result = spread;
  result.convolve = [=, source = spread.source](const Shape& padding) {
    if (pads_channels(padding)) return Tensor();
    Window dilated = window;
    set_padding(dilated, layout, whole(padding));
    return layout.leave(conv(*layout.graph, layout.enter(source), weights, dilated, groups));
  };
  return std::make_shared<const Spread>(std::move(result));
}

Values convolution(Node& node) {
  const Layout layout(node, node.input(0));
  const Tensor x = layout.enter(node.input(0)), weights = weights_of(node, layout);
  const Window window = padded(node, layout, window_of(node, layout, part(weights.shape, 2, layout.rank)), x.shape);
  const int64_t groups = x.shape[1] / weights.shape[1];
  require(!node.definition.op.starts_with("Depthwise") || groups == node.input(1).shape[layout.rank - 2],
          "a filter of shape {} does not fit {} channels", to_string(node.input(1).shape), x.shape[1]);
  Value result = layout.leave(conv(node.graph, x, weights, window, groups));
  if (const auto& spread = node.value(0).spread) result.spread = dilated_form(*spread, layout, weights, window, groups);
  return {result};
}

/// Its attributes are those of the forward convolution, from the result to the input.
Values transposed_convolution(Node& node) {
  const Layout layout(node, node.input(2));
  const Tensor x = layout.enter(node.input(2)), weights = weights_of(node, layout);
  const Shape sizes = node.sizes(0);
  capacity_of(sizes);
  Shape shape = joined({x.shape[0], weights.shape[1]}, sizes);
  if (sizes.size() == layout.rank) {
    shape = joined({sizes[0], sizes[layout.channel()]},
                   part(sizes, layout.first_spatial(), layout.first_spatial() + layout.rank - 2));
  }
  Window window = padded(node, layout, window_of(node, layout, part(weights.shape, 2, layout.rank)), shape);
  require(common_shape(node.graph, window.positions(node.graph, shape), part(x.shape, 2, layout.rank)) &&
              node.graph.require_equal(shape[0], x.shape[0]) && shape[1] % weights.shape[1] == 0,
          "a result of shape {} does not fit an input of shape {}", to_string(sizes), to_string(node.input(2).shape));
  for (int axis = 0; axis < window.rank(); ++axis) {
    window.after[axis] =
        (x.shape[axis + 2] - 1) * window.strides[axis] + window.span(axis) - window.before[axis] - shape[axis + 2];
  }
  return {layout.leave(conv_transpose(node.graph, x, weights, window, shape[1] / weights.shape[1]))};
}

Values pooling(Node& node) {
  const Layout layout(node, node.input(0));
  const Tensor x = layout.enter(node.input(0));
  const bool as_inputs = node.definition.op == "MaxPoolV2";
  Window window = Window::of(layout.spatial(as_inputs ? node.constant_integers(1) : node.integers("ksize"), "windows"));
  window.strides = layout.spatial(as_inputs ? node.constant_integers(2) : node.integers("strides"), "strides");
  window = padded(node, layout, window, x.shape);
  const bool is_max = node.definition.op.starts_with("Max");
  return {layout.leave(is_max ? max_pool(node.graph, x, window) : average_pool(node.graph, x, window, false))};
}

Values patches(Node& node) {
  const Layout layout(node.graph, node.input(0), true);
  const Tensor x = layout.enter(node.input(0));
  const Window window = padded(
      node, layout, window_of(node, layout, layout.spatial(node.integers("ksizes"), "windows"), "rates"), x.shape);
  const Shape patch = joined(window.kernel, {x.shape[1]});
  const Shape shape = joined({x.shape[0], element_count(patch)}, window.positions(node.graph, x.shape));
  return {layout.leave(view(node.graph, x, shape, [&](const Indices& i) {
    const Indices tap = unflatten(i[1], patch);
    return with(window.source(i, tap), 1, tap.back());
  }))};
}

/// In training mode, which is the attribute's default, it uses the batch's own statistics.
Values fused_batch_norm(Node& node) {
  const Layout layout(node, node.input(0));
  const Tensor x = layout.enter(node.input(0));
  const double epsilon = node.real("epsilon", 1e-4F), share = node.real("exponential_avg_factor", 1);
  const Moments running{node.input(3), node.input(4)};
  if (!node.flag("is_training", true)) {
    return {layout.leave(batch_norm(node.graph, x, node.input(1), node.input(2), running, epsilon)), node.value(3),
            node.value(4)};
  }
  const auto [result, batch] = training_batch_norm(node.graph, x, node.input(1), node.input(2), epsilon);
  const auto updated = [&](const Tensor& old, const Tensor& now, double gain) -> Value {
    // The old statistics may be empty if they have no share.
    if (share == 1) return {map(node.graph, "", now, [&](const Expr& v) { return v * gain; }), DType::f32};
    require_shape(old, now.shape, "each parameter");
    return {map(node.graph, "", old, now,
                [&](const Expr& a, const Expr& b) { return a * (1 - share) + b * (gain * share); }),
            DType::f32};
  };
  // The variance that is kept for inference is the unbiased one.
  const auto count = static_cast<double>(element_count(with(x.shape, 1, 1)));
  return {layout.leave(result), updated(running.mean, batch.mean, 1),
          updated(running.variance, batch.variance, count / std::max(count - 1, 1.0))};
}

Values local_response(Node& node) {
  const Layout layout(node.graph, node.input(0), true);
  require_bounded(node.integer("depth_radius", 5), "the radius");
  const int64_t size = 2 * node.integer("depth_radius", 5) + 1;
  const double alpha = node.real("alpha", 1) * static_cast<double>(size);  // TensorFlow sums where ONNX averages.
  return {layout.leave(local_response_norm(node.graph, layout.enter(node.input(0)), size, alpha, node.real("beta", 0.5),
                                           node.real("bias", 1)))};
}

Values move_depth(Node& node) {
  const Layout layout(node, node.input(0));
  const Tensor x = layout.enter(node.input(0));
  const int64_t block = node.integer("block_size");
  return {layout.leave(node.definition.op == "DepthToSpace" ? depth_to_space(node.graph, x, block, false)
                                                            : space_to_depth(node.graph, x, block))};
}

/// Coordinates are computed in float32, as TensorFlow does: which element is nearest can depend on the rounding.
Values resize_node(Node& node, Interpolation interpolation) {
  constexpr float cubic_steps = 1024;  // TensorFlow tabulates the cubic filter.
  const bool align = node.flag("align_corners"), centred = node.flag("half_pixel_centers");
  const bool nearest = interpolation == Interpolation::nearest;
  require(!align || !centred, "align_corners and half_pixel_centers cannot both be set");
  require_rank(node.input(0), 4, "the input");
  require_shape(node.input(1), {2}, "the size");
  const Tensor x = nearest ? node.input(0) : convert(node.graph, node.input(0), DType::f32);
  std::vector<ResizeAxis> axes;
  for (const int axis : {1, 2}) {
    const Extent from = x.shape[axis], to = node.sizes(1)[axis - 1];
    require(to > 0 && to < 1 << 24, "the size {} is out of range", to);
    if (from == to) continue;
    const Extent corner = align ? smaller(to - 1, 1) : Extent(0);
    const auto real = [](const Extent& size) { return cast(DType::f64, index_value(size)); };
    const auto rounded = [](const Expr& value) { return cast(DType::f64, cast(DType::f32, value)); };
    // A scale that is the same in every run is written without sizes.
    const std::optional<Extent> times = from.varies() && !align ? exact_quotient(to, from) : std::nullopt;
    const Expr scale = rounded(times ? 1 / real(*times) : real(from - corner) / real(to - corner));
    const auto source_of = [=](const Expr& position) {
      Expr source = rounded(rounded(position + (centred ? 0.5 : 0)) * scale);
      if (centred && !nearest) source = rounded(source - 0.5);
      return interpolation == Interpolation::cubic ? unary(Op::round, source * cubic_steps) / cubic_steps : source;
    };
    axes.push_back({axis, to, source_of});
  }
  const bool keys = centred && interpolation == Interpolation::cubic;
  const Tensor result = resize(node.graph, x, axes,
                               {.interpolation = interpolation,
                                .rounding = align ? Rounding::half_up : Rounding::floor,
                                .cubic_sharpness = keys ? -0.5 : -0.75,
                                .exclude_outside = keys});
  return {{result, nearest ? node.value(0).type : DType::f32}};
}

}  // namespace

Operators image_operators() {
  return {
      {"Conv2D Conv3D DepthwiseConv2dNative", convolution},
      {"Conv2DBackpropInput Conv3DBackpropInputV2", transposed_convolution},
      {"MaxPool MaxPoolV2 MaxPool3D AvgPool AvgPool3D", pooling},
      {"ExtractImagePatches", patches},
      {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", fused_batch_norm},
      {"LRN", local_response},
      {"DepthToSpace SpaceToDepth", move_depth},
      {"ResizeNearestNeighbor", [](Node& n) { return resize_node(n, Interpolation::nearest); }},
      {"ResizeBilinear", [](Node& n) { return resize_node(n, Interpolation::linear); }},
      {"ResizeBicubic", [](Node& n) { return resize_node(n, Interpolation::cubic); }},
  };
}

}  // namespace nt::tensorflow
