// The sliding window of a convolution or a pooling, over the axes after batch and channel.
#pragma once

#include <string>

#include "graph/ops/operands.hpp"

namespace nt::ops {

struct Window {
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape before;  ///< Padding.
  Shape after;
  bool ceil_mode = false;  ///< Keep a last window that overhangs the padding, if it starts before the input's end.

  /// With the same stride on every axis, no dilation and no padding.
  static Window of(const Shape& kernel, int64_t stride = 1);

  int rank() const { return static_cast<int>(kernel.size()); }
  /// The extent that the dilated kernel covers.
  int64_t span(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// Refuses a window that is malformed, or of another rank than the input's spatial one.
  void check(const Shape& input) const;
  /// Splits an axis's total padding evenly. An odd element goes after the input, or before it.
  void pad_evenly(int axis, const Extent& total, bool odd_before);
  /// Pads so that each output extent is the input's divided by the stride, rounded up.
  void pad_same(const Shape& input, bool odd_before);
  /// The spatial extents of the output.
  Shape positions(Graph& graph, const Shape& input) const;
  /// The input element under `tap` of the window at `output`; batch and channel are copied.
  Indices source(Indices output, const Indices& tap) const;
  /// "3x3", "3x3/2" or "3x3 dilated 2".
  std::string describe() const;
};

}  // namespace nt::ops
