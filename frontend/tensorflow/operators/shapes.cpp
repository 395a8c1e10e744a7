// Operators that rearrange, join, split and pad.
#include <algorithm>

#include "frontend/tensorflow/operators.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/movement.hpp"

namespace nt::tensorflow {
namespace {

using namespace ops;

/// One node may not make more tensors than this.
constexpr int64_t most_parts = 1 << 16;

Values squeeze_node(Node& node) {
  const Tensor& x = node.input(0);
  const Axes axes = node.integers("squeeze_dims");
  return {squeeze(node.graph, x, axes.empty() ? unit_axes(x) : axes)};
}

Values broadcast_to(Node& node) {
  const Shape shape = node.sizes(1);
  capacity_of(shape);
  require_broadcasts_to(node.graph, node.input(0), shape, "the input");
  return {expand(node.graph, node.input(0), shape)};
}

Values concat_node(Node& node) {
  const int last = node.input_count() - 1;
  if (node.definition.op == "Concat") return {concat(node.graph, node.inputs(1, last + 1), node.constant_integer(0))};
  return {concat(node.graph, node.inputs(0, last), node.constant_integer(last))};
}

Extent extent_of(const Tensor& x, int64_t axis) { return x.shape[resolve_axis(axis, x.rank())]; }

Values split_into(Node& node, const Tensor& x, int64_t axis, const Shape& sizes) {
  const std::vector<Tensor> parts = split(node.graph, x, axis, sizes);
  return {parts.begin(), parts.end()};
}

Values split_evenly(Node& node) {
  const int64_t axis = node.constant_integer(0), count = node.integer("num_split");
  require(count > 0 && count <= most_parts, "it cannot make {} parts", count);
  return split_into(node, node.input(1), axis, Shape(count, extent_of(node.input(1), axis) / count));
}

Values split_by_sizes(Node& node) {
  node.accept("num_split");
  const int64_t axis = node.constant_integer(2);
  Shape sizes = node.sizes(1);
  Extent rest = extent_of(node.input(0), axis);
  for (const Extent& size : sizes) rest = rest - smaller(larger(size, 0), max_elements);
  if (const auto open = std::ranges::find(sizes, Extent(-1)); open != sizes.end()) *open = rest;
  return split_into(node, node.input(0), axis, sizes);
}

Values unpack(Node& node) {
  const int64_t axis = node.integer("axis", 0), count = node.integer("num");
  require(count <= most_parts && count >= 0 && node.graph.require_equal(extent_of(node.input(0), axis), count),
          "a tensor of shape {} cannot make {} parts", to_string(node.input(0).shape), count);
  Values parts;
  for (int64_t i = 0; i < count; ++i) parts.emplace_back(take(node.graph, node.input(0), axis, i));
  return parts;
}

/// Amounts before and after for each of some axes, as a flat list.
Shape pairs(Node& node, int position, int64_t count) {
  require_shape(node.input(position), {count, 2}, "the table of amounts");
  const Shape amounts = node.sizes(position);
  for (const Extent& amount : amounts)
    require(amount >= 0 && amount <= max_elements, "the amount {} is out of range", amount);
  return amounts;
}

Values pad_node(Node& node) {
  const Tensor& x = node.input(0);
  const Shape amounts = pairs(node, 1, x.rank());
  Shape before, after;
  for (size_t i = 0; i < amounts.size(); ++i) (i % 2 == 0 ? before : after).push_back(amounts[i]);
  PadMode mode = PadMode::constant;
  Expr fill = real_constant(x.type, 0);
  if (node.definition.op == "MirrorPad") {
    mode = node.choice("mode", {"REFLECT", "SYMMETRIC"}) == "REFLECT" ? PadMode::reflect : PadMode::symmetric;
  } else if (node.definition.op == "PadV2") {
    fill = broadcast_load(node.graph, reshape(node.graph, node.input(2), {}), {});
  }
  return {pad(node.graph, x, before, after, mode, fill)};
}

Shape block_of(Node& node) {
  const Shape block = node.constant_integers(1);
  require(block.size() < node.input(0).shape.size() && !is_empty(block), "the block {} does not fit the shape {}",
          to_string(block), to_string(node.input(0).shape));
  return block;
}

Values space_to_batch(Node& node) {
  const Tensor& x = node.input(0);
  const Shape block = block_of(node), padding = pairs(node, 2, std::ssize(block));
  Shape shape = with(x.shape, 0, checked_product(x.shape[0], element_count(block)));
  for (size_t k = 0; k < block.size(); ++k) {
    const Extent padded = x.shape[k + 1] + padding[2 * k] + padding[2 * k + 1];
    require(node.graph.require_equal(padded % block[k], 0).has_value(),
            "a padded extent of {} does not form blocks of {}", padded, block[k]);
    shape[k + 1] = padded / block[k];
  }
  Value result = view(node.graph, x, shape, [&](Indices i) {
    const Indices cell = unflatten(i[0], joined(block, {x.shape[0]}));
    for (size_t k = 0; k < block.size(); ++k) i[k + 1] = i[k + 1] * block[k] + cell[k] - padding[2 * k];
    return with(i, 0, cell.back());
  });
  result.spread = std::make_shared<const Spread>(Spread{x, block, padding});
  return {result};
}

Values batch_to_space(Node& node) {
  const Tensor& x = node.input(0);
  const Shape block = block_of(node), crops = pairs(node, 2, std::ssize(block));
  require(node.graph.require_equal(x.shape[0] % element_count(block), 0).has_value(),
          "a batch of {} does not form blocks of {}", x.shape[0], to_string(block));
  Shape shape = with(x.shape, 0, x.shape[0] / element_count(block));
  for (size_t k = 0; k < block.size(); ++k) {
    shape[k + 1] = checked_product(x.shape[k + 1], block[k]) - crops[2 * k] - crops[2 * k + 1];
  }
  if (const auto& spread = node.value(0).spread;
      spread && spread->convolve && spread->block == block && !is_empty(shape)) {
    Shape padding = spread->padding;
    for (size_t k = 0; k < padding.size(); ++k) padding[k] += -crops[k];
    if (const Tensor dilated = spread->convolve(padding); dilated.shape == shape) return {dilated};
  }
  return {view(node.graph, x, shape, [&](Indices i) {
    Indices cell;
    for (size_t k = 0; k < block.size(); ++k) {
      cell.push_back((i[k + 1] + crops[2 * k]) % block[k]);
      i[k + 1] = (i[k + 1] + crops[2 * k]) / block[k];
    }
    return with(i, 0, ordinal(joined(cell, {i[0]}), joined(block, {shape[0]})));
  })};
}

}  // namespace

Operators shape_operators() {
  return {
      {"Reshape", [](Node& n) { return Values{reshape(n.graph, n.input(0), n.sizes(1))}; }},
      {"Squeeze", squeeze_node},
      {"ExpandDims", [](Node& n) { return Values{unsqueeze(n.graph, n.input(0), {n.constant_integer(1)})}; }},
      {"Transpose", [](Node& n) { return Values{transpose(n.graph, n.input(0), n.constant_integers(1))}; }},
      {"BroadcastTo", broadcast_to},
      {"Tile", [](Node& n) { return Values{tile(n.graph, n.input(0), n.sizes(1))}; }},
      {"Concat ConcatV2", concat_node},
      {"Pack", [](Node& n) { return Values{stack(n.graph, n.inputs(), n.integer("axis", 0))}; }},
      {"Split", split_evenly},
      {"SplitV", split_by_sizes},
      {"Unpack", unpack},
      {"Pad PadV2 MirrorPad", pad_node},
      {"SpaceToBatchND", space_to_batch},
      {"BatchToSpaceND", batch_to_space},
  };
}

}  // namespace nt::tensorflow
