// Convolutions and pooling.
#include "frontend/onnx/operators/convolution.hpp"

#include <algorithm>

#include "frontend/onnx/operators.hpp"
#include "graph/ops/convolution.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/pooling.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/regions.hpp"
#include "graph/ops/scatter.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

std::string_view auto_pad(Node& node) {
  return node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

/// With the explicit padding only.
Window read_window(Node& node, const Tensor& x, const Shape& kernel) {
  Window window = Window::of(kernel);
  const int rank = window.rank();
  window.strides = node.integers("strides", window.strides);
  window.dilations = node.integers("dilations", window.dilations);
  const Shape none(2 * kernel.size(), 0);
  const Shape pads = node.integers("pads", none);
  require(pads.size() == none.size(), "there are {} amounts of padding for {} axes", pads.size(), rank);
  require(std::ranges::all_of(pads, [](int64_t amount) { return amount >= 0; }), "padding cannot be negative");
  require(auto_pad(node) == "NOTSET" || pads == none, "pads and auto_pad cannot both be given");
  window.before = part(pads, 0, rank);
  window.after = part(pads, rank, std::ssize(pads));
  window.check(x.shape);
  return window;
}

Window padded_window(Node& node, const Tensor& x, const Shape& kernel) {
  Window window = read_window(node, x, kernel);
  if (auto_pad(node).starts_with("SAME")) window.pad_same(x.shape, auto_pad(node) == "SAME_LOWER");
  return window;
}

Shape kernel_of(Node& node, const Tensor& weights) {
  return node.integers("kernel_shape", Shape(part(weights.shape, std::min(2, weights.rank()), weights.rank())));
}

Values with_bias(Node& node, const Tensor& result) {
  return {node.has_input(2) ? add_channel_bias(node.graph, result, node.input(2)) : result};
}

Values conv_transpose_node(Node& node) {
  const Tensor& x = node.input(0);
  Window window = read_window(node, x, kernel_of(node, node.input(1)));
  const int rank = window.rank();
  const Shape extra = node.integers("output_padding", Shape(rank, 0));
  Shape wanted = node.integers("output_shape", {});
  if (wanted.size() == x.rank()) wanted = part(wanted, 2, x.rank());
  require(extra.size() == rank && (wanted.empty() || wanted.size() == rank),
          "output_padding and output_shape must cover the kernel's {} dimensions", rank);
  element_count(wanted);
  for (int axis = 0; axis < rank; ++axis) {
    require_bounded(extra[axis], "output_padding");
    const Extent extent = x.shape[axis + 2];
    if (!wanted.empty() || auto_pad(node).starts_with("SAME")) {
      const Extent full = (extent - 1) * window.strides[axis] + window.span(axis) + extra[axis];
      const Extent excess = full - (wanted.empty() ? extent * window.strides[axis] : wanted[axis]);
      window.pad_evenly(axis, larger(excess, 0), auto_pad(node) != "SAME_UPPER");
      window.after[axis] += smaller(excess, 0);
    }
    window.after[axis] += -extra[axis];
  }
  return with_bias(node, conv_transpose(node.graph, x, node.input(1), window, node.integer("group", 1)));
}

Values deformed_conv_node(Node& node) {
  const Tensor &x = node.input(0), &weights = node.input(1);
  const Deformation how{node.input(2), node.optional_input(4), node.integer("offset_group", 1)};
  const Window window = read_window(node, x, kernel_of(node, weights));
  const Tensor result = deformed_conv(node.graph, x, weights, window, node.integer("group", 1), how);
  return {node.has_input(3) ? add_channel_bias(node.graph, result, node.input(3)) : result};
}

Values columns_to_image(Node& node) {
  const Shape image = node.sizes(1);
  const Window window = read_window(node, {.shape = joined({1, 1}, image)}, node.constant_integers(2));
  return {add_up_blocks(node.graph, node.input(0), image, window)};
}

Values causal_conv(Node& node) {
  Graph& graph = node.graph;
  const Tensor &x = node.input(0), &weights = node.input(1);
  require_rank(x, 3, "the input");
  require_rank(weights, 3, "the weights");
  require_shape(weights, {x.shape[1], 1, weights.shape[2]}, "the weights");
  Window window = Window::of({weights.shape[2]});
  if (node.opset >= 29) window.dilations = {node.integer("dilation", 1)};
  window.check(x.shape);
  const Shape state = with(x.shape, 2, window.span(0) - 1);
  const Tensor past = node.has_input(3) ? node.input(3) : zeros(graph, x.type, state);
  require_shape(graph, past, state, "the past state");
  const Tensor whole = concat(graph, {past, x}, 2);
  Tensor result = with_bias(node, x.shape[2] == 0 ? x : conv(graph, whole, weights, window, x.shape[1]))[0].tensor;
  if (node.choice("activation", {"none", "silu", "swish"}) != "none") {
    result = map(graph, "swish", result, [](const Expr& v) { return v * sigmoid(v); });
  }
  return {result, slice(graph, whole, {{2, x.shape[2], whole.shape[2]}})};
}

Window pool_window(Node& node, const Tensor& x) {
  Window window = padded_window(node, x, node.integers("kernel_shape"));
  window.ceil_mode = node.flag("ceil_mode");
  return window;
}

Values max_pool_node(Node& node) {
  const Window window = pool_window(node, node.input(0));
  const bool column_major = node.flag("storage_order");
  Values outputs{max_pool(node.graph, node.input(0), window)};
  if (node.wants(1)) outputs.emplace_back(max_pool_positions(node.graph, node.input(0), window, column_major));
  return outputs;
}

Values max_unpool(Node& node) {
  Graph& graph = node.graph;
  const Tensor& x = node.input(0);
  require_shape(graph, node.input(1), x.shape, "the indices");
  const Window window = read_window(node, x, node.integers("kernel_shape"));
  Shape shape = x.shape;
  for (int axis = 0; axis < window.rank(); ++axis) {
    shape[axis + 2] =
        (x.shape[axis + 2] - 1) * window.strides[axis] + window.span(axis) - window.before[axis] - window.after[axis];
  }
  if (node.has_input(2)) shape = node.sizes(2);
  require(shape.size() == x.rank(), "output_shape must have {} entries", x.rank());
  const Tensor flat = scatter_elements(graph, zeros(graph, x.type, {size_of(shape)}),
                                       reshape(graph, node.input(1), {-1}), reshape(graph, x, {-1}), 0, std::nullopt);
  return {reshape(graph, flat, shape)};
}

Axes spatial_axes(const Tensor& x) {
  require(x.rank() >= 2, "the input needs a batch and a channel axis, but its shape is {}", to_string(x.shape));
  return axis_range(2, x.rank());
}

Values global_max_pool(Node& node) {
  return {reduce_axes(node.graph, node.input(0), spatial_axes(node.input(0)), {Reducer::max, true, "global_max_pool"})};
}

Values global_norm_pool(Node& node) {
  const Window whole = Window::of(part(node.input(0).shape, 2, 2 + std::ssize(spatial_axes(node.input(0)))));
  return {norm_pool(node.graph, node.input(0), whole, node.integer("p", 2))};
}

}  // namespace

Tensor convolve(Node& node, const Tensor& x, const Tensor& weights) {
  return conv(node.graph, x, weights, padded_window(node, x, kernel_of(node, weights)), node.integer("group", 1));
}

Tensor average_windows(Node& node, const Tensor& x) {
  return average_pool(node.graph, x, pool_window(node, x), node.flag("count_include_pad"));
}

Tensor average_globally(Node& node, const Tensor& x) {
  return mean(node.graph, x, spatial_axes(x), true, "global_avg_pool");
}

Operators convolution_operators() {
  return {
      {"Conv", [](Node& n) { return with_bias(n, convolve(n, n.input(0), n.input(1))); }},
      {"ConvTranspose", conv_transpose_node},
      {"DeformConv", deformed_conv_node},
      {"Col2Im", columns_to_image, "constant shapes"},
      {"CausalConvWithState", causal_conv},
      {"MaxPool", max_pool_node},
      {"MaxUnpool", max_unpool, "constant output_shape"},
      {"AveragePool", [](Node& n) { return Values{average_windows(n, n.input(0))}; }},
      {"LpPool",
       [](Node& n) { return Values{norm_pool(n.graph, n.input(0), pool_window(n, n.input(0)), n.integer("p", 2))}; }},
      {"GlobalAveragePool", [](Node& n) { return Values{average_globally(n, n.input(0))}; }},
      {"GlobalMaxPool", global_max_pool},
      {"GlobalLpPool", global_norm_pool},
  };
}

}  // namespace nt::onnx
