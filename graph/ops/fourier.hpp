// The discrete Fourier transform, as products with constant matrices.
#pragma once

#include "graph/ops/operands.hpp"

namespace nt::ops {

struct Fourier {
  int64_t length = 0;  ///< The signal is cut to this, or padded with zeros.
  bool inverse = false;
  /// The signal is real, so only the first length / 2 + 1 frequencies are given or, by an inverse, taken.
  bool one_sided = false;
};

/// Transforms the last axis but one. The last holds a real part, and may hold an imaginary one.
Tensor fourier(Graph& graph, const Tensor& x, const Fourier& how);

}  // namespace nt::ops
