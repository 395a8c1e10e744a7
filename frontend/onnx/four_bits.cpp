#include "frontend/onnx/four_bits.hpp"

#include <set>

#include "graph/expr/narrow.hpp"

namespace nt::onnx {
namespace {

/// Flipping the top bit of an int4 gives the uint4 that is larger by 8.
constexpr int int4_offset = 8, both_top_bits = 0x88;
constexpr int largest_uint4 = 15;

Expr to_unsigned_halves(const Expr& byte) {
  return apply(Op::bit_xor, {byte, integer_constant(DType::u8, both_top_bits)});
}

Expr to_signed(const Expr& half) { return cast(DType::i8, half) - integer_constant(DType::i8, int4_offset); }

Value of_four_bits(const Tensor& elements) {
  Value value(elements, elements.type);
  value.four_bits = true;
  return value;
}

}  // namespace

Value stored_value(Graph& graph, const TensorDef& stored) {
  ops::require(stored.problem.empty(), "{}", stored.problem);
  const Tensor values = graph.constant(stored.values);
  if (!stored.four_bits) return exact<Value>(graph, values);
  const Shape& shape = stored.four_bits->shape;
  const bool is_signed = stored.four_bits->holder == DType::i8;
  const Tensor bytes = !is_signed ? values : graph.compute("", values.shape, [&](const Indices& i) {
    return to_unsigned_halves(load(values, i));
  });
  Value value = of_four_bits(graph.compute("", shape, [&](const Indices& i) {
    const Index flat = ordinal(i, shape);
    const Expr half = nibble(load(bytes, {flat / 2}), flat % 2);
    return is_signed ? to_signed(half) : half;
  }));
  value.packed = values;
  return value;
}

Value saturate_to_four_bits(Graph& graph, const Tensor& x) {
  const int least = x.type == DType::i8 ? -int4_offset : 0;
  return of_four_bits(ops::map(graph, "clip", x,
                               [&](const Expr& element) { return ops::clamp(element, least, least + largest_uint4); }));
}

Expr four_bit_element(const Value& x, const Indices& at) {
  if (!x.packed) return load(x.tensor, at);
  const Index flat = ordinal(at, x.tensor.shape);
  const Expr byte = load(*x.packed, {flat / 2});
  return x.tensor.type == DType::i8 ? to_signed(nibble(to_unsigned_halves(byte), flat % 2)) : nibble(byte, flat % 2);
}

bool keeps_four_bits(std::string_view op) {
  static const std::set<std::string_view> moving{"Flatten", "Identity",  "Pad",      "Reshape",
                                                 "Squeeze", "Transpose", "Unsqueeze"};
  return moving.contains(op);
}

void require_takes_four_bits(const NodeDef& node, const Values& inputs) {
  static const std::set<std::string_view> reading{"Cast",
                                                  "CastLike",
                                                  "DequantizeLinear",
                                                  "QuantizeLinear",
                                                  "Shape",
                                                  "Size",
                                                  "com.microsoft.DequantizeLinear",
                                                  "com.microsoft.GatherBlockQuantized",
                                                  "com.microsoft.QuantizeLinear"};
  for (size_t i = 0; i < inputs.size(); ++i) {
    ops::require(
        !inputs[i].four_bits || keeps_four_bits(node.op) || reading.contains(node.op),
        "input {} (\"{}\") has a type of four bits, which this operator does not take\n  cast it to 8 bits first", i,
        node.inputs[i]);
  }
}

}  // namespace nt::onnx
