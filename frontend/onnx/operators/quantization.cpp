// Quantised tensors, and the integer products on them.
#include "graph/ops/quantization.hpp"

#include "frontend/onnx/operators.hpp"
#include "frontend/onnx/operators/convolution.hpp"
#include "graph/expr/narrow.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

Quantization read_quantization(Node& node, DType stored) {
  const Tensor zero = node.has_input(2) ? node.input(2) : zeros(node.graph, stored, {});
  return {node.input(1), zero, node.integer("axis", 1), node.integer("block_size", 0)};
}

std::optional<DType> type_attribute(Node& node, std::string_view name) {
  const int64_t code = node.integer(name, 0);
  return code == 0 ? std::nullopt : std::optional(element_type(code));
}

Values quantize_linear(Node& node) {
  node.accept("saturate");  // It concerns only the 8-bit floats.
  const std::optional<DType> stored = type_attribute(node, "output_dtype");
  Quantization how = read_quantization(node, stored.value_or(DType::u8));
  require(stored.value_or(how.zero.type) == how.zero.type, "output_dtype is not the zero point's type");
  const DType scale_type = *node.value(1).type;
  const DType precision = type_attribute(node, "precision").value_or(is_float(scale_type) ? scale_type : DType::f32);
  return {quantize(node.graph, node.input(0), how, precision)};
}

Values dequantize_linear(Node& node) {
  const Tensor result = dequantize(node.graph, node.input(0), read_quantization(node, node.input(0).type));
  const std::optional<DType> type = type_attribute(node, "output_dtype");
  return {type ? exact<Value>(node.graph, convert(node.graph, result, *type)) : result};
}

Values dynamic_quantize(Node& node) {
  const Quantization how = spanning_quantization(node.graph, node.input(0));
  return {quantize(node.graph, node.input(0), how, how.scale.type), how.scale, how.zero};
}

/// A scale or zero point, with a vector laid along the axis that has `later_axes` after it.
Tensor aligned(Node& node, int position, int later_axes) {
  const Tensor& values = node.input(position);
  if (element_count(values.shape) == 1) return reshape(node.graph, values, {});
  return values.rank() == 1 ? reshape(node.graph, values, joined(values.shape, Shape(std::max(0, later_axes), 1)))
                            : values;
}

/// An operand less its zero point, as int32.
Tensor centred(Node& node, int position, int zero_position, int later_axes) {
  const Tensor wide = convert(node.graph, node.input(position), DType::i32);
  if (!node.has_input(zero_position)) return wide;
  const Tensor zero = convert(node.graph, aligned(node, zero_position, later_axes), DType::i32);
  require_broadcasts_to(zero, wide.shape, "the zero point");
  return binary(node.graph, Op::sub, wide, zero);
}

/// Turns int32 sums, whose operands have the scales a and b, into the quantised output of a QLinear operator.
Values requantize(Node& node, const Tensor& sums, const Tensor& a, const Tensor& b) {
  const Tensor factor =
      map_all(node.graph, "", {a, b, aligned(node, 6, 1)}, [](const Elements& e) { return e[0] * e[1] / e[2]; });
  return {map_all(node.graph, "quantize", {sums, factor, aligned(node, 7, 1)}, [](const Elements& e) {
    return quantised(e[2].type(), cast(e[1].type(), e[0]) * e[1], cast(e[1].type(), e[2]));
  })};
}

Values quantized_matmul(Node& node) {
  const Tensor sums = matmul(node.graph, centred(node, 0, 2, 1), centred(node, 3, 5, 0));
  return requantize(node, sums, aligned(node, 1, 1), aligned(node, 4, 0));
}

Tensor integer_conv(Node& node, int x_zero, int weights, int weights_zero) {
  const int rank = node.input(0).rank();
  return convolve(node, centred(node, 0, x_zero, rank - 2), centred(node, weights, weights_zero, rank - 1));
}

Values quantized_conv(Node& node) {
  Tensor sums = integer_conv(node, 2, 3, 5);
  if (node.has_input(8)) sums = add_channel_bias(node.graph, sums, node.input(8));
  return requantize(node, sums, reshape(node.graph, node.input(1), {}), aligned(node, 4, sums.rank() - 2));
}

}  // namespace

Operators quantization_operators() {
  constexpr std::string_view widths = "8-, 16- and 32-bit integers";
  constexpr std::string_view wide = "computed in int32";
  return {
      {"QuantizeLinear", quantize_linear, widths},
      {"DequantizeLinear", dequantize_linear, widths},
      {"DynamicQuantizeLinear", dynamic_quantize},
      {"MatMulInteger", [](Node& n) { return Values{matmul(n.graph, centred(n, 0, 2, 1), centred(n, 1, 3, 0))}; },
       wide},
      {"ConvInteger", [](Node& n) { return Values{integer_conv(n, 2, 1, 3)}; }, wide},
      {"QLinearMatMul", quantized_matmul, wide},
      {"QLinearConv", quantized_conv, wide},
  };
}

}  // namespace nt::onnx
