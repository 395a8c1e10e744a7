// The products that fused operators share with plain ones.
#pragma once

#include "frontend/onnx/node.hpp"

namespace nt::onnx {

/// The result of the node as a Gemm.
Tensor general_product(Node& node);

/// The positions of a quantised operand and of its parameters among a node's inputs.
struct QuantisedOperand {
  int values = 0;
  int scale = 0;
  int zero = 0;
};

/// The product of two quantised operands, as floats. The second may have a scale and a zero point for each column.
Tensor dequantised_product(Node& node, const QuantisedOperand& a, const QuantisedOperand& b);

}  // namespace nt::onnx
