// Products with weights that are quantised in blocks along the depth.
#pragma once

#include "graph/ops/operands.hpp"

namespace nt::ops {

/// Weight k of column n is (stored - zeros[n, k / block]) × scales[n, k / block].
struct BlockWeights {
  /// uint8 [columns, blocks, block × bits / 8]. With four bits, the low half of a byte comes first. The last block may
  /// reach past the depth.
  Tensor bytes;
  int64_t bits = 4;  ///< 4 or 8.
  Tensor scales;     ///< float32 [columns, blocks].
  Tensor zeros;      ///< uint8 or float32: one value, or [columns, blocks].
};

/// float32 x [..., depth] times the weights, which gives [..., columns]. With `rounds_x`, each block of x may be
/// quantised to int8 first, so that the products are of integers.
Tensor block_matmul(Graph& graph, const Tensor& x, const BlockWeights& weights, bool rounds_x);

}  // namespace nt::ops
