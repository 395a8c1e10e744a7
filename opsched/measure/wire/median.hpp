// The median, by which timings are summed up on both sides of the wire.
#pragma once

#include <algorithm>
#include <vector>

namespace nt {

/// There must be at least one value.
inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace nt
