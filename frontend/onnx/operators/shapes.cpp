// Operators that read a shape, or move elements to fixed places.
#include <algorithm>

#include "frontend/onnx/operators.hpp"
#include "graph/ops/computed_shapes.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/movement.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

Values shape_of(Node& node) {
  const Shape& shape = node.input(0).shape;
  const int64_t rank = std::ssize(shape);
  const auto place = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = place(node.integer("start", 0));
  const int64_t end = std::max(start, place(node.integer("end", rank)));
  return {node.graph.size_list({end - start}, part(shape, start, end))};
}

Values reshape_node(Node& node) {
  const Tensor& x = node.input(0);
  const bool zero_copies = !node.flag("allowzero");
  if (!node.knows_sizes(1)) return {computed_reshape(node.graph, x, node.elements(1), zero_copies)};
  Shape shape = node.sizes(1);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && zero_copies) shape[axis] = x.shape[resolve_axis(axis, x.rank())];
  }
  return {reshape(node.graph, x, shape)};
}

Values flatten_node(Node& node) {
  const Tensor& x = node.input(0);
  const int64_t given = node.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : resolve_axis(given, x.rank());
  return {reshape(node.graph, x, {size_of(part(x.shape, 0, axis)), size_of(part(x.shape, axis, x.rank()))})};
}

Values squeeze_node(Node& node) {
  const Tensor& x = node.input(0);
  const Axes axes = node.moved_integers("axes", 1, 13).value_or(Axes());
  return {squeeze(node.graph, x, axes.empty() ? unit_axes(x) : axes)};
}

Values unsqueeze_node(Node& node) {
  return {unsqueeze(node.graph, node.input(0), node.opset < 13 ? node.integers("axes") : node.constant_integers(1))};
}

Values transpose_node(Node& node) {
  const Axes forward = axis_range(0, node.input(0).rank());
  return {transpose(node.graph, node.input(0), node.integers("perm", {forward.rbegin(), forward.rend()}))};
}

Values expand_node(Node& node) {
  if (node.knows_sizes(1)) return {expand(node.graph, node.input(0), node.sizes(1))};
  return {computed_expand(node.graph, node.input(0), node.elements(1))};
}

Values slice_node(Node& node) {
  const auto bounds = [&](std::string_view name, int position) {
    if (node.opset >= 10) return node.elements(position);
    const std::vector<int64_t> values = node.integers(name);
    return integer_elements(node.graph, integer_table(node.graph, {values.size()}, values));
  };
  const Elements starts = bounds("starts", 1), ends = bounds("ends", 2);
  const Axes axes = node.moved_integers("axes", 3, 10).value_or(axis_range(0, static_cast<int>(starts.size())));
  const Shape steps = node.has_input(4) ? node.sizes(4) : Shape(starts.size(), 1);
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "starts, ends, axes and steps differ in length");
  Tensor x = node.input(0);
  resolve_axes(axes, x.rank());
  std::vector<Slice> slices;
  for (size_t i = 0; i < starts.size(); ++i) {
    const std::optional<Extent> start = formula_of(starts[i]), end = formula_of(ends[i]);
    require(steps[i] >= 0 || !end || (*end != INT64_MAX && *end != INT32_MAX),
            "a backward slice ends at {}: runtimes disagree on whether that takes everything or nothing",
            end.value_or(0));
    if (start && end) {
      slices.push_back({axes[i], *start, *end, steps[i]});
    } else {
      x = computed_slice(node.graph, x, axes[i], starts[i], ends[i], steps[i]);
    }
  }
  return {slice(node.graph, x, slices)};
}

Values split_node(Node& node) {
  const Tensor& x = node.input(0);
  const int axis = resolve_axis(node.integer("axis", 0), x.rank());
  const int64_t count = node.output_count();
  Shape sizes = node.opset >= 13 && node.has_input(1) ? node.sizes(1) : Shape(node.integers("split", {}));
  if (sizes.empty()) {
    require(node.integer("num_outputs", count) == count, "num_outputs is not the number of outputs");
    require(node.opset >= 18 || node.graph.require_equal(x.shape[axis] % count, 0),
            "{} does not split into {} equal parts", x.shape[axis], count);
    const Extent size = ceil_div(x.shape[axis], count);
    for (int64_t i = 0; i < count; ++i) sizes.push_back(smaller(larger(x.shape[axis] - i * size, 0), size));
  }
  require(sizes.size() == count, "there are {} sizes for {} outputs", sizes.size(), count);
  const std::vector<Tensor> parts = split(node.graph, x, axis, sizes);
  return {parts.begin(), parts.end()};
}

Values pad_node(Node& node) {
  const Tensor& x = node.input(0);
  const Shape pads = node.opset < 11 ? Shape(node.integers("pads")) : node.sizes(1);
  const Axes axes = node.has_input(3) ? resolve_axes(node.constant_integers(3), x.rank()) : axis_range(0, x.rank());
  require(pads.size() == 2 * axes.size(), "there are {} amounts of padding for {} axes", pads.size(), axes.size());
  Shape before(x.rank());
  Shape after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[axes.size() + i];
  }
  Expr fill = real_constant(x.type, node.opset < 11 ? node.real("value", 0) : 0);
  if (node.has_input(2) && !is_empty(node.input(2).shape)) {
    fill = broadcast_load(node.graph, reshape(node.graph, node.input(2), {}), {});
  }
  const std::string_view mode = node.choice("mode", {"constant", "edge", "reflect", "wrap"});
  static const std::map<std::string_view, PadMode> modes{
      {"constant", PadMode::constant}, {"edge", PadMode::edge}, {"reflect", PadMode::reflect}, {"wrap", PadMode::wrap}};
  return {pad(node.graph, x, before, after, modes.at(mode), fill)};
}

Values center_crop_pad(Node& node) {
  const Tensor& x = node.input(0);
  const Shape target = node.constant_integers(1);
  const Axes axes = resolve_axes(node.integers("axes", axis_range(0, x.rank())), x.rank());
  require(target.size() == axes.size(), "there are {} extents for {} axes", target.size(), axes.size());
  capacity_of(target);
  Shape before(x.rank());
  Shape after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = target[i] - x.shape[axes[i]];
    before[axes[i]] = growth / 2;
    after[axes[i]] = growth - growth / 2;
  }
  return {pad(node.graph, x, before, after, PadMode::constant, real_constant(x.type, 0))};
}

Values depth_to_space_node(Node& node) {
  const bool channel_major = node.choice("mode", {"DCR", "CRD"}) == "CRD";
  return {depth_to_space(node.graph, node.input(0), node.integer("blocksize"), channel_major)};
}

Values space_to_depth_node(Node& node) {
  const bool channel_major = node.opset >= 28 && node.choice("mode", {"DCR", "CRD"}) == "CRD";
  return {space_to_depth(node.graph, node.input(0), node.integer("blocksize"), channel_major)};
}

Values triangle(Node& node) {
  const Tensor& x = node.input(0);
  const int row = resolve_axis(-2, x.rank());
  const bool upper = node.flag("upper", true);
  const Expr diagonal =
      node.has_input(1) ? broadcast_load(node.graph, reshape(node.graph, node.input(1), {}), {}) : index_value(0);
  return {node.graph.compute(upper ? "triu" : "tril", x.shape, [&](const Indices& i) {
    const Expr offset = index_value(i[row + 1] - i[row]);
    return select(upper ? less(offset, diagonal) : less(diagonal, offset), real_constant(x.type, 0), load(x, i));
  })};
}

}  // namespace

Operators shape_operators() {
  return {
      {"Shape", shape_of},
      {"Size", [](Node& n) { return Values{n.graph.size_list({}, {size_of(n.input(0).shape)})}; }},
      {"Reshape", reshape_node},
      {"Flatten", flatten_node},
      {"Squeeze", squeeze_node, "constant axes"},
      {"Unsqueeze", unsqueeze_node, "constant axes"},
      {"Transpose", transpose_node},
      {"Expand", expand_node},
      {"Tile", [](Node& n) { return Values{tile(n.graph, n.input(0), n.counts(1))}; }},
      {"Slice", slice_node, "constant axes and steps"},
      {"Split", split_node, "constant sizes"},
      {"Concat", [](Node& n) { return Values{concat(n.graph, n.inputs(), n.integer("axis"))}; }},
      {"Pad", pad_node, "constant amounts"},
      {"CenterCropPad", center_crop_pad, "constant shape"},
      {"DepthToSpace", depth_to_space_node},
      {"SpaceToDepth", space_to_depth_node},
      {"Trilu", triangle},
  };
}

}  // namespace nt::onnx
