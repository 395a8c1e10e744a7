// Convolutions of any spatial rank, on (batch, channel, spatial...) tensors.
#pragma once

#include "graph/ops/window.hpp"

namespace nt::ops {

/// Weights are (output channel, input channel of the group, kernel...).
Tensor conv(Graph& graph, const Tensor& x, const Tensor& weights, const Window& window, int64_t groups = 1);

/// Weights are (input channel, output channel of the group, kernel...). The window's padding is cropped from the
/// full result; a negative amount extends it.
Tensor conv_transpose(Graph& graph, const Tensor& x, const Tensor& weights, const Window& window, int64_t groups = 1);
/// Puts blocks (batch, channel × tap, position) back where the window took them from an image, and adds up overlaps.
Tensor add_up_blocks(Graph& graph, const Tensor& blocks, const Shape& image, const Window& window);

}  // namespace nt::ops
