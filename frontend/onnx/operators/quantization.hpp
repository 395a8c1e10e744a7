// The scales and zero points that all quantised operators take.
#pragma once

#include "frontend/onnx/node.hpp"

namespace nt::onnx {

/// A scale that integers are multiplied by. If it is a constant, it must be finite.
Tensor input_scale(Node& node, int position);
/// A scale that results are divided by. If it is a constant, it must be finite and not zero.
Tensor output_scale(Node& node, int position);
/// An input that must be int8 or uint8.
Tensor byte_input(Node& node, int position);
/// The zero point of a tensor of the given type. One that is left out is 0.
Tensor zero_point(Node& node, int position, DType stored);
/// A scale or zero point that must have one value, as a scalar.
Tensor single_value(Node& node, const Tensor& values, std::string_view role);

}  // namespace nt::onnx
