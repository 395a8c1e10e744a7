#include "runtime/layout.hpp"

#include <cstring>

namespace nt::runtime {

Footprint footprint(Axes extents, const PortInfo& port) {
  int64_t pieces = 1, outer = 1, last = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 0) return {};
    if (extents[axis] != port.shape[axis]) pieces = outer;
    outer *= extents[axis];
    last = last * port.shape[axis] + extents[axis] - 1;
  }
  return {pieces, (last + 1) * port.type.bytes};
}

bool may_have_gaps(const PortInfo& port) {
  bool repeats = false;
  for (size_t axis = 0; axis < port.extents.size(); ++axis) {
    if (repeats && port.extents[axis] != Formula{Formula::Op::constant, port.shape[axis]}) return true;
    repeats = repeats || port.shape[axis] > 1;
  }
  return false;
}

void copy_elements(Axes extents, const void* source, Axes from, void* destination, Axes to, int element_bytes) {
  for_each_piece(extents, from, to, element_bytes, [&](int64_t read, int64_t written, int64_t bytes) {
    std::memcpy(static_cast<std::byte*>(destination) + written, static_cast<const std::byte*>(source) + read, bytes);
  });
}

}  // namespace nt::runtime
