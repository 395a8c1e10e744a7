// Generating a kernel's inputs, the same on every machine, and judging its output.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "runtime/element_type.hpp"

namespace nt {

/// Where the elements of a tensor lie in a buffer that has room for larger sizes. With no shape, they lie end to end.
struct Layout {
  std::vector<int64_t> shape, strides;
  int64_t offset = 0;

  /// The elements from the buffer's start to the last of the tensor's `count`.
  int64_t span(int64_t count) const;
};

/// Each element is an integer drawn from [least, most], times 2^exponent. With so few digits every float type holds
/// the values, and most sums of their products are exact in any order.
struct Recipe {
  int32_t type = NETTUNE_FLOAT32;
  int64_t count = 0;
  uint64_t seed = 0;
  int64_t least = 0;
  int64_t most = 0;
  int exponent = 0;  ///< Only for floats, like `either_sign`.
  bool either_sign = false;
  Layout layout;
  std::vector<int64_t> given;  ///< Unless it is empty: the values themselves, as int64.
};

int element_bytes(int32_t type);
/// Writes the values end to end.
void generate(const Recipe& recipe, std::byte* data);
int64_t stored_bytes(const Recipe& recipe);
/// Writes them as a kernel reads them, with poison in the gaps.
void generate_stored(const Recipe& recipe, std::byte* data);
/// The `count` elements of a tensor, end to end.
std::vector<std::byte> gather_stored(int32_t type, const Layout& layout, int64_t count, const std::byte* data);

/// The byte that memory is filled with before a kernel writes it: NaN in floats, and an unlikely integer.
std::byte poison_byte(int32_t type);
/// The position of a float that still holds the poison, or -1. Integers may hold any pattern, so they give -1.
int64_t find_poison(int32_t type, const std::byte* data, int64_t count);

/// One element that is not as expected. Values are given by their bits.
struct Difference {
  int64_t position = 0;
  uint64_t actual = 0;
  uint64_t expected = 0;
  double allowance = 0;  ///< By how much it might have differed.
};

struct Mismatch {
  std::string description;  ///< Empty if there is none.
  /// All of them, or some hundreds: the largest ones first, and then others from end to end.
  std::vector<Difference> differences;
};

/// How `actual` differs from `expected`. Integers must be equal. Floats may differ by a small share of the typical
/// largest value, as reordered sums and Winograd's transforms do, or by `least_tolerance` if that is more.
Mismatch find_mismatch(int32_t type, const std::byte* actual, const std::byte* expected, int64_t count,
                       double least_tolerance = 0);

}  // namespace nt
