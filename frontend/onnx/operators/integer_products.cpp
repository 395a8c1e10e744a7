// Products and convolutions of 8-bit tensors. Each is an exact sum in int32 of operands less their zero points, which
// may then be scaled to floats or quantised again.
#include "frontend/onnx/operators.hpp"
#include "frontend/onnx/operators/convolution.hpp"
#include "frontend/onnx/operators/matrix.hpp"
#include "frontend/onnx/operators/quantization.hpp"
#include "graph/expr/narrow.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/quantization.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

/// A scale or zero point, with a vector laid along the axis that has `later_axes` after it.
Tensor aligned(Graph& graph, const Tensor& values, int later_axes) {
  if (size_of(values.shape) == 1) return reshape(graph, values, {});
  return values.rank() == 1 ? reshape(graph, values, joined(values.shape, Shape(std::max(0, later_axes), 1))) : values;
}

Tensor less_zero_point(Graph& graph, const Tensor& x, const Tensor& zero) {
  require_broadcasts_to(graph, zero, x.shape, "the zero point");
  const Tensor wide = convert(graph, x, DType::i32);
  return binary(graph, Op::sub, wide, convert(graph, zero, DType::i32));
}

/// An operand less the zero point at `zero_position`, as int32.
Tensor centred(Node& node, const Tensor& x, int zero_position, int later_axes) {
  if (!node.has_input(zero_position)) return convert(node.graph, x, DType::i32);
  return less_zero_point(node.graph, x, aligned(node.graph, zero_point(node, zero_position, x.type), later_axes));
}

/// The first operand may have a zero point for each row, and the second for each column.
Tensor integer_matmul(Node& node, int a_zero, int b, int b_zero) {
  const Tensor rows = centred(node, byte_input(node, 0), a_zero, 1);
  return matmul(node.graph, rows, centred(node, byte_input(node, b), b_zero, 0));
}

Tensor integer_conv(Node& node, int x_zero, int weights, int weights_zero) {
  const int rank = node.input(0).rank();
  const Tensor x = centred(node, byte_input(node, 0), x_zero, rank - 2);
  return convolve(node, x, centred(node, byte_input(node, weights), weights_zero, rank - 1));
}

/// Turns int32 sums, whose operands have the scales a and b, into a quantised result.
Tensor requantize(Graph& graph, const Tensor& sums, const Tensor& a, const Tensor& b, const Quantization& result) {
  for (const Tensor& values : {a, b, result.scale}) require_broadcasts_to(graph, values, sums.shape, "a scale");
  require_broadcasts_to(graph, result.zero, sums.shape, "the result's zero point");
  const Tensor factor = map_all(graph, "", {a, b, result.scale}, [](const Elements& e) { return e[0] * e[1] / e[2]; });
  return map_all(graph, "quantize", {sums, factor, result.zero}, [](const Elements& e) {
    return quantised(e[2].type(), cast(e[1].type(), e[0]) * e[1], cast(e[1].type(), e[2]));
  });
}

/// Turns them into floats, in the steps that a model of standard operators takes: Cast, and Mul by a × b.
Tensor rescale(Graph& graph, const Tensor& sums, const Tensor& a, const Tensor& b) {
  for (const Tensor& values : {a, b}) require_broadcasts_to(graph, values, sums.shape, "a scale");
  const Tensor factor = binary(graph, Op::mul, a, b);
  return binary(graph, Op::mul, convert(graph, sums, factor.type), factor);
}

/// The one scale at `position`, and the zero point after it.
Quantization whole_result(Node& node, int position) {
  return {single_value(node, output_scale(node, position), "the result's scale"),
          single_value(node, byte_input(node, position + 1), "the result's zero point")};
}

Values quantized_matmul(Node& node) {
  Graph& graph = node.graph;
  const Tensor sums = integer_matmul(node, 2, 3, 5);
  const Tensor a = aligned(graph, input_scale(node, 1), 1), b = aligned(graph, input_scale(node, 4), 0);
  return {requantize(graph, sums, a, b,
                     {aligned(graph, output_scale(node, 6), 1), aligned(graph, byte_input(node, 7), 1)})};
}

Values quantized_conv(Node& node) {
  Tensor sums = integer_conv(node, 2, 3, 5);
  if (node.has_input(8)) sums = add_channel_bias(node.graph, sums, node.input(8));
  const Tensor x_scale = single_value(node, input_scale(node, 1), "the input's scale");
  const Tensor weights_scale = aligned(node.graph, input_scale(node, 4), sums.rank() - 2);
  return {requantize(node.graph, sums, x_scale, weights_scale, whole_result(node, 6))};
}

Tensor gemm_factor(Node& node, int position, std::string_view transposed, int later_axes) {
  const Tensor x = byte_input(node, position);
  require_rank(x, 2, node.describe_input(position));
  return centred(node, node.flag(transposed) ? transpose(node.graph, x, {1, 0}) : x, position + 2, later_axes);
}

/// The bias is int32, and joins the sums before they are scaled, so alpha multiplies it too.
Values quantized_gemm(Node& node) {
  Graph& graph = node.graph;
  const Tensor rows = gemm_factor(node, 0, "transA", 1);
  Tensor sums = matmul(graph, rows, gemm_factor(node, 3, "transB", 0));
  if (node.has_input(6)) sums = add_bias(graph, sums, node.input(6));
  Tensor a = single_value(node, input_scale(node, 1), "the first factor's scale");
  if (const double alpha = node.real("alpha", 1); alpha != 1) {
    a = map(graph, "", a, [&](const Expr& scale) { return scale * alpha; });
  }
  const Tensor b = aligned(graph, input_scale(node, 4), 0);
  require(node.has_input(7) == node.has_input(8), "the result's scale and zero point must be given together");
  return {node.has_input(7) ? requantize(graph, sums, a, b, whole_result(node, 7)) : rescale(graph, sums, a, b)};
}

Values matmul_to_float(Node& node) {
  return {with_optional_bias(node, dequantised_product(node, {0, 2, 4}, {1, 3, 5}), 6)};
}

Values dynamic_matmul(Node& node) {
  const Tensor weights = byte_input(node, 1);
  const std::optional<Tensor> zero =
      node.has_input(3) ? std::optional(zero_point(node, 3, weights.type)) : std::nullopt;
  const Tensor product = dynamic_product(node.graph, node.input(0), weights, input_scale(node, 2), zero);
  return {with_optional_bias(node, product, 4)};
}

}  // namespace

Tensor dequantised_product(Node& node, const QuantisedOperand& a, const QuantisedOperand& b) {
  if (node.has_input(a.zero)) single_value(node, node.input(a.zero), "the first factor's zero point");
  const Tensor rows = centred(node, byte_input(node, a.values), a.zero, 1);
  const Tensor sums = matmul(node.graph, rows, centred(node, byte_input(node, b.values), b.zero, 0));
  // Both scales broadcast to the result, so a vector of either has one value for each column.
  const Tensor first = aligned(node.graph, input_scale(node, a.scale), 0);
  return rescale(node.graph, sums, first, aligned(node.graph, input_scale(node, b.scale), 0));
}

Tensor dynamic_product(Graph& graph, const Tensor& x, const Tensor& weights, const Tensor& scale,
                       const std::optional<Tensor>& zero) {
  const Quantization how = spanning_quantization(graph, x);
  const Tensor rows = less_zero_point(graph, quantize(graph, x, how, how.scale.type), how.zero);
  const Tensor columns =
      zero ? less_zero_point(graph, weights, aligned(graph, *zero, 0)) : convert(graph, weights, DType::i32);
  return rescale(graph, matmul(graph, rows, columns), how.scale, aligned(graph, scale, 0));
}

Operators integer_product_operators() {
  return {
      {"MatMulInteger", [](Node& n) { return Values{integer_matmul(n, 2, 1, 3)}; }},
      {"ConvInteger", [](Node& n) { return Values{integer_conv(n, 2, 1, 3)}; }},
      {"QLinearMatMul", quantized_matmul},
      {"QLinearConv", quantized_conv},
      {"com.microsoft.QGemm", quantized_gemm},
      {"com.microsoft.MatMulIntegerToFloat", matmul_to_float, "one zero point for the first factor"},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul},
  };
}

}  // namespace nt::onnx
