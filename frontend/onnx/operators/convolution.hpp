// The convolutions and poolings that quantised operators share with float ones.
#pragma once

#include "frontend/onnx/node.hpp"

namespace nt::onnx {

/// Convolves as the node's attributes say.
Tensor convolve(Node& node, const Tensor& x, const Tensor& weights);
/// Averages over the windows that the node's attributes describe.
Tensor average_windows(Node& node, const Tensor& x);
/// Averages over all axes after the batch and the channels.
Tensor average_globally(Node& node, const Tensor& x);

}  // namespace nt::onnx
