// Operators that make a tensor from a description, and those that change its type.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "frontend/onnx/four_bits.hpp"
#include "frontend/onnx/operators.hpp"
#include "graph/ops/computed_shapes.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/generation.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

Array constant_value(Node& node) {
  if (node.has("value_float")) return Array::of_reals(DType::f32, {}, {node.real("value_float", 0)});
  if (node.has("value_int")) return Array::of_integers(DType::i64, {}, {node.integer("value_int")});
  if (node.has("value_floats")) {
    const std::vector<double> values = node.reals("value_floats");
    return Array::of_reals(DType::f32, {std::ssize(values)}, values);
  }
  if (node.has("value_ints")) {
    const std::vector<int64_t> values = node.integers("value_ints");
    return Array::of_integers(DType::i64, {std::ssize(values)}, values);
  }
  require(!node.has("value_string") && !node.has("value_strings"), "the element type string is not supported");
  return node.tensor(node.has("sparse_value") ? "sparse_value" : "value");
}

Values exactly(Node& node, const Tensor& tensor) { return {exact<Value>(node.graph, tensor)}; }

Values constant_node(Node& node) {
  if (node.has("value")) return {stored_value(node.graph, node.stored_tensor("value"))};
  return exactly(node, node.graph.constant(constant_value(node)));
}

Values generate(Node& node, const Shape& shape, const ElementFunction& element) {
  return exactly(node, node.graph.compute("", shape, element));
}

Values constant_of_shape(Node& node) {
  const Array value = node.has("value") ? node.tensor("value") : Array(DType::f32, {1});
  require(value.size() == 1, "the value must have one element, not {}", value.size());
  const Tensor fill = node.graph.constant(value.reshaped({}));
  return generate(node, node.counts(0), [&](const Indices&) { return broadcast_load(node.graph, fill, {}); });
}

Values eye_like(Node& node) {
  require_rank(node.input(0), 2, "the input");
  const DType type = node.has("dtype") ? element_type(node.integer("dtype")) : *node.value(0).type;
  const int64_t diagonal = std::clamp(node.integer("k", 0), -max_elements, max_elements);
  return generate(node, node.input(0).shape,
                  [&](const Indices& i) { return cast(type, in_range(i[1] - i[0] - diagonal, 1)); });
}

/// a0 - a1 cos t + a2 cos 2t, over one period of t.
Values cosine_window(Node& node, double a0, double a1, double a2) {
  const int64_t size = node.constant_integer(0);
  const DType type = element_type(node.integer("output_datatype", 1));
  const double period = static_cast<double>(size) - (node.flag("periodic", true) ? 0 : 1);
  return generate(node, {size}, [&](const Indices& i) {
    const Expr angle = cast(DType::f64, index_value(i[0])) * (2 * std::numbers::pi / period);
    return cast(type, a0 - unary(Op::cos, angle) * a1 + unary(Op::cos, angle * 2) * a2);
  });
}

Values hamming_window(Node& node) {
  if (node.opset < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(node, node.real("alpha", 0.54F), node.real("beta", 0.46F), 0);
}

Values range_node(Node& node) {
  // Half precision is counted in float32 anyway.
  require(node.opset < 27 || is_float(element_type(node.integer("stash_type", 1))), "stash_type must be a float type");
  if (const auto counted = size_range(node.graph, node.input(0), node.input(1), node.input(2))) return {*counted};
  if (!std::ranges::all_of(node.inputs(), [&](const Tensor& x) { return node.graph.is_constant(x); })) {
    return {computed_range(node.graph, node.input(0), node.input(1), node.input(2))};
  }
  return {range(node.graph, node.constant(0), node.constant(1), node.constant(2), DType::f64)};
}

Values cast_to(Node& node, DType type) {
  // Both concern only the 8-bit floats, which element_type refuses.
  node.accept("saturate");
  node.accept("round_mode");
  return exactly(node, convert(node.graph, node.input(0), type));
}

Values cast_like(Node& node) {
  node.input(1);
  require(!node.value(1).four_bits, "casting to a type of four bits is not supported\n  use QuantizeLinear");
  return cast_to(node, *node.value(1).type);
}

Values bit_cast(Node& node) {
  const DType type = element_type(node.integer("to"));
  const Tensor& computed = node.input(0);
  const Tensor x = convert(node.graph, computed, *node.value(0).type);
  require(byte_size(type) == byte_size(x.type), "{} and {} differ in size", to_string(x.type), to_string(type));
  return exactly(node, map(node.graph, "bitcast", x, [&](const Expr& v) {
                   return type == DType::boolean || x.type == DType::boolean ? cast(type, v) : bitcast(type, v);
                 }));
}

}  // namespace

Operators constant_operators() {
  return {
      {"Constant", constant_node},
      {"ConstantOfShape", constant_of_shape},
      {"Range", range_node},
      {"EyeLike", eye_like},
      {"HannWindow", [](Node& n) { return cosine_window(n, 0.5, 0.5, 0); }, "constant size"},
      {"HammingWindow", hamming_window, "constant size"},
      {"BlackmanWindow", [](Node& n) { return cosine_window(n, 0.42, 0.5, 0.08); }, "constant size"},
      {"Cast", [](Node& n) { return cast_to(n, element_type(n.integer("to"))); }},
      {"CastLike", cast_like},
      {"BitCast", bit_cast},
  };
}

}  // namespace nt::onnx
