// Conversions between floats and quantised tensors.
#include "frontend/onnx/operators/quantization.hpp"

#include <cmath>

#include "frontend/onnx/four_bits.hpp"
#include "frontend/onnx/operators.hpp"
#include "graph/expr/narrow.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/quantization.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

Tensor checked_scale(Node& node, int position, bool divides) {
  const Tensor& scale = node.input(position);
  if (!node.graph.is_constant(scale)) return scale;
  const Array values = node.graph.value(scale);
  for (int64_t i = 0; i < values.size(); ++i) {
    const double value = values.real(i);
    require(std::isfinite(value), "{} holds the scale {}, which is not finite", node.describe_input(position), value);
    require(!divides || value != 0, "{} holds the scale 0, which results would be divided by",
            node.describe_input(position));
  }
  return scale;
}

std::optional<DType> type_attribute(Node& node, std::string_view name) {
  const int64_t code = node.integer(name, 0);
  return code == 0 ? std::nullopt : std::optional(element_type(code));
}

Values quantize_in(Node& node, DType precision) {
  node.accept("saturate");  // It concerns only the 8-bit floats.
  const int64_t code = node.integer("output_dtype", 0);
  const std::optional<DType> holder = four_bit_holder(code);
  const DType asked = holder ? *holder : type_attribute(node, "output_dtype").value_or(DType::u8);
  const Tensor zero = node.has_input(2) ? node.input(2) : zeros(node.graph, asked, {});
  const bool four_bits = node.has_input(2) ? node.value(2).four_bits : holder.has_value();
  require(code == 0 || (asked == zero.type && four_bits == holder.has_value()),
          "output_dtype is not the zero point's type");
  const Quantization how{output_scale(node, 1), zero, node.integer("axis", 1), node.integer("block_size", 0)};
  const Tensor result = quantize(node.graph, node.input(0), how, precision);
  return {four_bits ? saturate_to_four_bits(node.graph, result) : result};
}

Values quantize_linear(Node& node) {
  node.input(1);
  const DType scale_type = *node.value(1).type;
  return quantize_in(node, type_attribute(node, "precision").value_or(is_float(scale_type) ? scale_type : DType::f32));
}

Values dequantize_linear(Node& node) {
  const Tensor& x = node.input(0);
  const int64_t block = node.integer("block_size", 0);
  require(is_float(node.input(1).type), "the scale must be a float, not {}", to_string(node.input(1).type));
  // The scales of blocks are a good part of a model's weights, which importing does not read.
  const Tensor scale = block == 0 ? input_scale(node, 1) : node.input(1);
  const Tensor result = dequantize(node.graph, x, {scale, zero_point(node, 2, x.type), node.integer("axis", 1), block});
  const std::optional<DType> type = type_attribute(node, "output_dtype");
  return {type ? exact<Value>(node.graph, convert(node.graph, result, *type)) : result};
}

Values dynamic_quantize(Node& node) {
  const Quantization how = spanning_quantization(node.graph, node.input(0));
  return {quantize(node.graph, node.input(0), how, how.scale.type), how.scale, how.zero};
}

}  // namespace

Tensor input_scale(Node& node, int position) {
  const DType type = node.input(position).type;
  require(is_float(type), "{} is a scale, and must be a float, not {}", node.describe_input(position), to_string(type));
  return checked_scale(node, position, false);
}

Tensor output_scale(Node& node, int position) { return checked_scale(node, position, true); }

Tensor byte_input(Node& node, int position) {
  const Tensor& x = node.input(position);
  require(is_byte(x.type), "{} must be int8 or uint8, not {}", node.describe_input(position), to_string(x.type));
  return x;
}

Tensor zero_point(Node& node, int position, DType stored) {
  if (!node.has_input(position)) return zeros(node.graph, stored, {});
  const Tensor& zero = node.input(position);
  require(zero.type == stored, "{} is the zero point of a tensor of {}, and cannot be {}",
          node.describe_input(position), to_string(stored), to_string(zero.type));
  return zero;
}

Tensor single_value(Node& node, const Tensor& values, std::string_view role) {
  require(size_of(values.shape) == 1, "{} must be one value, but its shape is {}", role, to_string(values.shape));
  return reshape(node.graph, values, {});
}

Operators quantization_operators() {
  constexpr std::string_view widths = "4-, 8-, 16- and 32-bit integers";
  return {
      {"QuantizeLinear", quantize_linear, widths},
      {"com.microsoft.QuantizeLinear", [](Node& n) { return quantize_in(n, DType::f32); }},
      {"DequantizeLinear", dequantize_linear, widths},
      {"com.microsoft.DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize},
  };
}

}  // namespace nt::onnx
