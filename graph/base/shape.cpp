#include "graph/base/shape.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "graph/base/error.hpp"

namespace nt {

bool varies(const Shape& shape) { return std::ranges::any_of(shape, &Extent::varies); }

bool is_empty(const Shape& shape) { return capacity_of(shape) == 0; }

int64_t capacity_of(const Shape& shape) {
  // An empty tensor's other extents are held to the limit too: its strides are still computed.
  int64_t count = 1;
  bool empty = false;
  for (const Extent& extent : shape) {
    if (extent.least() < 0) {
      throw InputError(
          fmt::format("the shape {} has a negative extent{}", to_string(shape),
                      extent.varies() ? " in some runs\n  narrow the range that --dim or --shape gives" : ""));
    }
    empty = empty || extent.capacity() == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(extent.capacity(), 1), &count) || count > max_elements) {
      throw InputError(fmt::format("the shape {} has more than the limit of 2^40 elements", to_string(shape)));
    }
  }
  return empty ? 0 : count;
}

Extent size_of(const Shape& shape) {
  if (const int64_t capacity = capacity_of(shape); !varies(shape)) return capacity;
  Extent size = 1;
  for (const Extent& extent : shape) size = size * extent;
  return size;
}

int64_t element_count(const Shape& shape) { return size_of(shape); }

int64_t typical_count(const Shape& shape) {
  int64_t count = 1;
  for (const Extent& extent : shape) count *= extent.typical();
  return count;
}

Shape capacities(const Shape& shape) {
  Shape room;
  for (const Extent& extent : shape) room.emplace_back(extent.capacity());
  return room;
}

std::vector<int64_t> strides_of(const Shape& shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i)
    strides[i - 2] = strides[i - 1] * std::max<int64_t>(shape[i - 1].capacity(), 1);
  return strides;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Extent& extent : shape) {
    text += (text.empty() ? "" : "x") + (extent.varies() ? "(" + to_string(extent) + ")" : to_string(extent));
  }
  return shape.empty() ? "scalar" : text;
}

}  // namespace nt
