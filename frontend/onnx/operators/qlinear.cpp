// ONNX Runtime's QLinear operators. Each dequantises its 8-bit operands, applies the ordinary float operator, and
// quantises the result. An operand is three inputs in a row: the tensor, its scale and its zero point.
#include "frontend/onnx/operators.hpp"
#include "frontend/onnx/operators/convolution.hpp"
#include "frontend/onnx/operators/quantization.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/normalization.hpp"
#include "graph/ops/quantization.hpp"
#include "graph/ops/reduction.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

constexpr int inputs_per_operand = 3;

/// Dequantises x with the scale and zero point that follow `position`.
Tensor real_operand(Node& node, int position, const Tensor& x) {
  const Tensor scale = single_value(node, input_scale(node, position + 1), "a scale");
  return dequantize(node.graph, x, {scale, single_value(node, zero_point(node, position + 2, x.type), "a zero point")});
}

Tensor real_operand(Node& node, int position) { return real_operand(node, position, byte_input(node, position)); }

/// Quantises with the scale at `position` and the zero point after it, to the type of the input at `like`.
Tensor stored_result(Node& node, const Tensor& real, int position, int like = 0) {
  const Tensor scale = single_value(node, output_scale(node, position), "the result's scale");
  const Tensor zero = zero_point(node, position + 1, node.input(like).type);
  return quantize(node.graph, real, {scale, single_value(node, zero, "the result's zero point")}, DType::f32);
}

template <Op op>
Values qlinear_binary(Node& node) {
  const Tensor a = real_operand(node, 0), b = real_operand(node, 3);
  return {stored_result(node, binary(node.graph, op, a, b), 6)};
}

Values qlinear_activation(Node& node, const char* label, const UnaryFunction& function) {
  return {stored_result(node, map(node.graph, label, real_operand(node, 0), function), 3)};
}

Values qlinear_leaky_relu(Node& node) {
  const double slope = node.real("alpha", 0.01F);
  return qlinear_activation(node, "leaky_relu", [&](const Expr& x) { return leaky_relu(x, slope); });
}

/// `pool` sees the channels on axis 1, wherever the node has them.
Values qlinear_pool(Node& node, Tensor (*pool)(Node&, const Tensor&)) {
  const Tensor x = byte_input(node, 0);
  const int rank = x.rank();
  require(rank >= 3, "the input needs a batch, a channel and a spatial axis, but its shape is {}", to_string(x.shape));
  if (!node.flag("channels_last")) return {stored_result(node, pool(node, real_operand(node, 0)), 3)};
  const Tensor channels_first = transpose(node.graph, x, joined({0, rank - 1}, axis_range(1, rank - 1)));
  const Tensor result = stored_result(node, pool(node, real_operand(node, 0, channels_first)), 3);
  return {transpose(node.graph, result, joined(joined({0}, axis_range(2, rank)), {1}))};
}

/// The result's scale and zero point come first.
Values qlinear_concat(Node& node) {
  constexpr int first = 2;
  require(node.input_count() > first && (node.input_count() - first) % inputs_per_operand == 0,
          "it has {} inputs, but needs two for the result and three for each part", node.input_count());
  std::vector<Tensor> parts;
  for (int position = first; position < node.input_count(); position += inputs_per_operand) {
    parts.push_back(real_operand(node, position));
  }
  return {stored_result(node, concat(node.graph, parts, node.integer("axis")), 0, first)};
}

/// The attribute `opset` is that of the Softmax that the node replaced. Before 13, that took all axes from `axis` on.
Values qlinear_softmax(Node& node) {
  const Tensor x = real_operand(node, 0);
  const int axis = resolve_axis(node.integer("axis", -1), x.rank());
  const Axes axes = axis_range(axis, node.integer("opset") < 13 ? x.rank() : axis + 1);
  return {stored_result(node, softmax(node.graph, x, axes), 3)};
}

Values qlinear_where(Node& node) {
  const Tensor chosen = map_all(node.graph, "where", {node.input(0), real_operand(node, 1), real_operand(node, 4)},
                                [](const Elements& e) { return select(e[0], e[1], e[2]); });
  return {stored_result(node, chosen, 7, 1)};
}

Values qlinear_mean(Node& node) {
  const Tensor x = real_operand(node, 0);
  const Axes axes = node.integers("axes", {});
  const Tensor result = mean(node.graph, x, axes.empty() ? axis_range(0, x.rank()) : axes, node.flag("keepdims", true));
  return {stored_result(node, result, 3)};
}

}  // namespace

Operators qlinear_operators() {
  return {
      {"com.microsoft.QLinearAdd", qlinear_binary<Op::add>},
      {"com.microsoft.QLinearMul", qlinear_binary<Op::mul>},
      {"com.microsoft.QLinearSigmoid", [](Node& n) { return qlinear_activation(n, "sigmoid", sigmoid); }},
      {"com.microsoft.QLinearLeakyRelu", qlinear_leaky_relu},
      {"com.microsoft.QLinearAveragePool", [](Node& n) { return qlinear_pool(n, average_windows); }},
      {"com.microsoft.QLinearGlobalAveragePool", [](Node& n) { return qlinear_pool(n, average_globally); }},
      {"com.microsoft.QLinearConcat", qlinear_concat},
      {"com.microsoft.QLinearSoftmax", qlinear_softmax},
      {"com.microsoft.QLinearWhere", qlinear_where},
      {"com.microsoft.QLinearReduceMean", qlinear_mean},
  };
}

}  // namespace nt::onnx
