// Where the elements of a tensor lie, when it is laid out in row-major order for a shape larger than its extents.
#pragma once

#include <algorithm>

#include "runtime/format/manifest.hpp"

namespace nt::runtime {

/// One number for each axis: a tensor's extents, or the shape that it is laid out for. A dense tensor is laid out for
/// its own extents.
using Axes = std::span<const int64_t>;

inline Axes extents_of(const nettune_tensor& tensor) { return {tensor.shape, static_cast<size_t>(tensor.rank)}; }

struct Footprint {
  int64_t pieces = 0;  ///< The contiguous stretches of elements. With at most one, the tensor is dense.
  int64_t bytes = 0;   ///< From the start of the first to the end of the last.
};

Footprint footprint(Axes extents, const PortInfo& port);
/// Whether some run may lay the port out in more than one piece.
bool may_have_gaps(const PortInfo& port);

/// Calls `visit(offset in from, offset in to, bytes)` for each longest piece that is contiguous in both layouts.
template <typename Visit>
void for_each_piece(Axes extents, Axes from, Axes to, int64_t element_bytes, const Visit& visit) {
  if (std::ranges::count(extents, 0) > 0) return;
  size_t rank = extents.size();
  int64_t row_bytes = element_bytes;
  for (; rank > 0 && extents[rank - 1] == from[rank - 1] && extents[rank - 1] == to[rank - 1]; --rank) {
    row_bytes *= extents[rank - 1];
  }
  if (rank == 0) return visit(0, 0, row_bytes);
  const auto walk = [&](const auto& self, size_t axis, int64_t from_row, int64_t to_row) -> void {
    from_row *= from[axis];
    to_row *= to[axis];
    if (axis + 1 == rank) return visit(from_row * row_bytes, to_row * row_bytes, extents[axis] * row_bytes);
    for (int64_t i = 0; i < extents[axis]; ++i) self(self, axis + 1, from_row + i, to_row + i);
  };
  walk(walk, 0, 0, 0);
}

void copy_elements(Axes extents, const void* source, Axes from, void* destination, Axes to, int element_bytes);

}  // namespace nt::runtime
