// Linear quantisation: real = (stored - zero) × scale.
#pragma once

#include "graph/ops/operands.hpp"

namespace nt::ops {

/// One scale serves the whole tensor; a vector has one for each position of the axis; and with a block size, a
/// tensor of the data's rank has one for each block along the axis.
struct Quantization {
  Tensor scale;
  Tensor zero;  ///< Has the shape of the scale, and the stored type.
  int64_t axis = 1;
  int64_t block = 0;
};

/// Divides in the float type `precision`, rounds halves to even, and saturates.
Tensor quantize(Graph& graph, const Tensor& x, const Quantization& how, DType precision);
/// The result has the type of the scale.
Tensor dequantize(Graph& graph, const Tensor& x, const Quantization& how);
/// The uint8 quantisation that spans x's values and zero.
Quantization spanning_quantization(Graph& graph, const Tensor& x);

}  // namespace nt::ops
