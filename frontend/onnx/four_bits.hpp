// Tensors of int4 and uint4. Graphs have no such types, so the elements are computed as int8 and uint8. A stored tensor
// stays as its packed bytes, and its elements are a constant stage that reads those.
#pragma once

#include "frontend/onnx/node.hpp"

namespace nt::onnx {

/// The value of an initializer or of a Constant, of any type.
Value stored_value(Graph& graph, const TensorDef& stored);

/// Clamps int8 or uint8 elements to the four-bit type of the same sign.
Value saturate_to_four_bits(Graph& graph, const Tensor& x);

/// One element. If the value is stored it is read from the packed bytes, so that the others need not be unpacked.
Expr four_bit_element(const Value& x, const Indices& at);

/// Whether the operator's result has the four-bit type of its first input.
bool keeps_four_bits(std::string_view op);
/// Refuses four-bit inputs to an operator that is not defined for them, and would treat them as eight bits.
void require_takes_four_bits(const NodeDef& node, const Values& inputs);

}  // namespace nt::onnx
