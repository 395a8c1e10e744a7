// The extents of a tensor's axes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/base/extent.hpp"

namespace nt {

/// Memory is laid out for each extent's capacity, so strides are constants even where extents vary.
struct Shape : std::vector<Extent> {
  using vector::vector;
  Shape(std::vector<Extent> extents) : vector(std::move(extents)) {}
  Shape(const std::vector<int64_t>& extents) : vector(extents.begin(), extents.end()) {}
  /// Throws InputError if an extent varies.
  operator std::vector<int64_t>() const { return {begin(), end()}; }
};

/// Larger tensors are refused, which keeps every byte count and index far from overflow.
constexpr int64_t max_elements = int64_t{1} << 40;

bool varies(const Shape& shape);
/// Whether it has no element in any run.
bool is_empty(const Shape& shape);
/// The elements that memory has room for. Throws InputError for more than max_elements, or if an extent can be
/// negative.
int64_t capacity_of(const Shape& shape);
/// The number of elements in a run.
Extent size_of(const Shape& shape);
/// The same for a shape that must be fixed.
int64_t element_count(const Shape& shape);
/// The number of elements in a typical run.
int64_t typical_count(const Shape& shape);
/// Each extent's capacity.
Shape capacities(const Shape& shape);
/// Row-major strides in memory, in elements.
std::vector<int64_t> strides_of(const Shape& shape);
/// "1x3x224x224", "(batch)x1000", or "scalar".
std::string to_string(const Shape& shape);

}  // namespace nt
