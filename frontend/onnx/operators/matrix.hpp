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

/// Quantises x to the range of its values, multiplies it by quantised weights, and gives floats.
Tensor dynamic_product(Graph& graph, const Tensor& x, const Tensor& weights, const Tensor& scale,
                       const std::optional<Tensor>& zero);

/// Adds the node's input at `position` to `x` as a bias, if the node has that input.
Tensor with_optional_bias(Node& node, const Tensor& x, int position);

}  // namespace nt::onnx
