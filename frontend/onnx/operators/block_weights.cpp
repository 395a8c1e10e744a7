// ONNX Runtime's operators on weights that are quantised in blocks and packed into bytes, the lowest bits first.
#include <bit>

#include "frontend/onnx/four_bits.hpp"
#include "frontend/onnx/operators.hpp"
#include "graph/expr/narrow.hpp"
#include "graph/ops/block_matmul.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

constexpr int64_t byte_bits = 8, least_block = 16;
/// The accuracy level at which activations may be rounded to int8.
constexpr int64_t int8_accuracy = 4;

int64_t read_bits(Node& node) {
  const int64_t bits = node.integer("bits", 4);
  require(bits == 2 || bits == 4 || bits == 8, "bits is {}, and must be 2, 4 or 8", bits);
  return bits;
}

int64_t checked_block(int64_t block) {
  require_bounded(block, "block_size");
  require(block >= least_block && std::has_single_bit(static_cast<uint64_t>(block)),
          "block_size is {}, and must be a power of two from {} on", block, least_block);
  return block;
}

/// An element of a uint8 tensor whose last axis packs values of so many bits. The last index counts values.
Expr packed_element(const Tensor& bytes, int64_t bits, const Indices& at) {
  const int64_t per_byte = byte_bits / bits;
  const Expr byte = load(bytes, with(at, bytes.rank() - 1, at.back() / per_byte));
  if (bits == byte_bits) return byte;
  if (bits == 4) return nibble(byte, at.back() % per_byte);
  const Expr shifted = apply(Op::shift_right, {byte, cast(DType::u8, index_value(at.back() % per_byte * bits))});
  return apply(Op::bit_and, {shifted, integer_constant(DType::u8, (1 << bits) - 1)});
}

/// Older files store an input with some of its axes merged.
Tensor unflattened(Node& node, int position, const Shape& shape) {
  const Tensor& x = node.input(position);
  const bool merged = x.rank() < std::ssize(shape) && element_count(x.shape) == element_count(shape) &&
                      (x.rank() <= 1 || x.shape[0] == shape[0]);
  require(merged || x.shape == shape, "{} has the shape {}, but N, K, bits and block_size call for {}",
          node.describe_input(position), to_string(x.shape), to_string(shape));
  return reshape(node.graph, x, shape);
}

void require_type(Node& node, int position, DType type) {
  const DType given = node.input(position).type;
  require(given == type, "{} must be {}, not {}", node.describe_input(position), to_string(type), to_string(given));
}

/// One value, or one for each of the [columns, blocks] scales.
Tensor block_zeros(Node& node, const Shape& shape, int64_t bits) {
  if (!node.has_input(3)) return node.graph.constant(Array::of_integers(DType::u8, {}, {int64_t{1} << (bits - 1)}));
  if (node.input(3).type == DType::f32) return unflattened(node, 3, shape);
  require_type(node, 3, DType::u8);
  const Tensor bytes = unflattened(node, 3, {shape[0], ceil_div(shape[1] * bits, byte_bits)});
  if (bits == byte_bits) return bytes;
  return node.graph.compute("", shape, [&](const Indices& i) { return packed_element(bytes, bits, i); });
}

/// Weights of two bits are stored in four, which is the narrowest that products take.
Tensor widened_to_four_bits(Graph& graph, const Tensor& bytes) {
  return graph.compute("", with(bytes.shape, 2, bytes.shape[2] * 2), [&](const Indices& i) {
    const auto weight = [&](int64_t half) { return packed_element(bytes, 2, with(i, 2, i[2] * 2 + half)); };
    return byte_of_nibbles(weight(0), weight(1));
  });
}

/// Whether g_idx gives some position of the depth the scale of another block than its own.
bool regroups(Node& node, int64_t depth, int64_t block) {
  if (!node.has_input(4)) return false;
  const Tensor& groups = node.input(4);
  require_type(node, 4, DType::i32);
  require(groups.shape == Shape{depth} || groups.shape == Shape{round_up(depth, block)},
          "g_idx must have the shape {}, not {}", depth, to_string(groups.shape));
  if (!node.graph.is_constant(groups)) return true;
  const Array values = node.graph.value(groups);
  for (int64_t k = 0; k < depth; ++k) {
    if (values.integer(k) != k / block) return true;
  }
  return false;
}

/// The float [depth, columns] matrix, where each position of the depth names the block whose scale it takes.
Tensor regrouped_weights(Graph& graph, const BlockWeights& weights, const Tensor& groups, int64_t depth,
                         int64_t block) {
  const Tensor used = slice(graph, groups, {{0, 0, depth}});
  const auto by_depth = [&](const Tensor& x) {
    return x.rank() == 0 ? x : gather(graph, x, used, 1, 0, Negative::error);
  };
  const Tensor scales = by_depth(weights.scales), zero = by_depth(weights.zeros);
  return graph.compute("dequantize", {depth, scales.shape[0]}, [&](const Indices& i) {
    const Expr stored = packed_element(weights.bytes, weights.bits, {i[1], i[0] / block, i[0] % block});
    const Indices at{i[1], i[0]};
    return (cast(DType::f32, stored) - cast(DType::f32, broadcast_load(graph, zero, at))) * load(scales, at);
  });
}

Values matmul_n_bits(Node& node) {
  Graph& graph = node.graph;
  const Tensor& x = node.input(0);
  const int64_t depth = node.integer("K"), columns = node.integer("N"), level = node.integer("accuracy_level", 0);
  const int64_t bits = read_bits(node), block = checked_block(node.integer("block_size"));
  require(node.integer("weight_prepacked", 0) == 0,
          "weight_prepacked is not supported\n  quantise the model without packing it for one GPU");
  require(level >= 0 && level <= int8_accuracy, "accuracy_level is {}, and must be from 0 to {}", level, int8_accuracy);
  require(depth > 0 && columns > 0, "K and N must be positive, but are {} and {}", depth, columns);
  require(x.rank() > 0 && x.shape.back() == depth, "K is {}, but {} has the shape {}", depth, node.describe_input(0),
          to_string(x.shape));
  require_type(node, 0, DType::f32);
  require_type(node, 1, DType::u8);
  require_type(node, 2, DType::f32);
  const Shape blocks{columns, ceil_div(depth, block)};
  BlockWeights weights{unflattened(node, 1, joined(blocks, {block * bits / byte_bits})), bits,
                       unflattened(node, 2, blocks), block_zeros(node, blocks, bits)};
  if (bits == 2) weights = {widened_to_four_bits(graph, weights.bytes), 4, weights.scales, weights.zeros};
  const Tensor product = regroups(node, depth, block)
                             ? matmul(graph, x, regrouped_weights(graph, weights, node.input(4), depth, block))
                             : block_matmul(graph, x, weights, level == int8_accuracy);
  if (!node.has_input(5)) return {product};
  require_shape(node.input(5), {columns}, "the bias");
  return {add_bias(graph, product, node.input(5))};
}

/// An element of GatherBlockQuantized's table, or of its zero points, as a float. It is read from the stored bytes.
Expr table_element(const Value& table, int64_t bits, const Indices& at) {
  return cast(DType::f32, table.four_bits ? four_bit_element(table, at) : packed_element(table.tensor, bits, at));
}

/// A table of a four-bit type has the shape of its values. One of uint8 has the shape of its bytes.
Shape table_shape(Node& node, int64_t bits, int gather_axis, int block_axis) {
  const Value& table = node.value(0);
  const Shape& shape = table.tensor.shape;
  if (table.four_bits) {
    require(bits == 4, "bits is {}, but the data has a type of four bits", bits);
    return shape;
  }
  require(table.tensor.type == DType::u8, "the data must be int4, uint4 or uint8, not {}",
          to_string(table.tensor.type));
  require(gather_axis == 0 && block_axis > 0 && block_axis == table.tensor.rank() - 1,
          "with data of uint8, gather_axis must be the first axis and quantize_axis the last, which is another");
  return with(shape, block_axis, checked_product(shape[block_axis], byte_bits / bits));
}

/// One stage reads the bytes and scales of the chosen rows, so the table is never widened.
Values gather_blocks(Node& node) {
  const int rank = node.input(0).rank();
  const int axis = resolve_axis(node.integer("gather_axis", 0), rank);
  const int block_axis = resolve_axis(node.integer("quantize_axis", 1), rank);
  const int64_t bits = read_bits(node), block = checked_block(node.integer("block_size", 128));
  const Shape whole = table_shape(node, bits, axis, block_axis);
  const Value& table = node.value(0);
  const Tensor &positions = node.input(1), &scales = node.input(2);
  require(is_signed_integer(positions.type), "indices must be signed integers, not {}", to_string(positions.type));
  require(whole[axis] > 0, "the data has nothing to gather: its shape is {}", to_string(whole));
  require_type(node, 2, DType::f32);
  const int64_t blocks = ceil_div(whole[block_axis], block);
  require_shape(scales, with(whole, block_axis, blocks), "the scales");
  if (node.has_input(3)) {
    require(node.input(3).type == table.tensor.type && node.value(3).four_bits == table.four_bits,
            "the zero points must have the type of the data");
    const int64_t stored = table.four_bits ? blocks : ceil_div(blocks * bits, byte_bits);
    require_shape(node.input(3), with(whole, block_axis, stored), "the zero points");
  }
  const Expr usual_zero = real_constant(DType::f32, table.four_bits ? 0 : 1 << (bits - 1));
  const int end = axis + positions.rank();
  const Shape shape = joined(joined(part(whole, 0, axis), positions.shape), part(whole, axis + 1, rank));
  const std::string label =
      fmt::format("gather {} of {} in {}-bit blocks", to_string(positions.shape), to_string(whole), bits);
  return {node.graph.compute(label, shape, [&](const Indices& i) {
    // Unlike Gather, this operator gives zeros for an index that is out of range.
    const Expr given = cast(DType::i64, load(positions, part(i, axis, end)));
    const Expr exists = both(less(index_value(-whole[axis] - 1), given), less(given, index_value(whole[axis])));
    const Index row = checked_position(select(exists, given, index_value(0)), whole[axis]);
    const Indices at = joined(joined(part(i, 0, axis), {row}), part(i, end, std::ssize(i)));
    const Indices its_block = with(at, block_axis, at[block_axis] / block);
    const Expr zero = node.has_input(3) ? table_element(node.value(3), bits, its_block) : usual_zero;
    return select(exists, (table_element(table, bits, at) - zero) * load(scales, its_block), constant_like(zero, 0));
  })};
}

}  // namespace

Operators block_weight_operators() {
  return {
      {"com.microsoft.MatMulNBits", matmul_n_bits, "weights that are neither prepacked nor empty"},
      {"com.microsoft.GatherBlockQuantized", gather_blocks, "tables of integers"},
  };
}

}  // namespace nt::onnx
