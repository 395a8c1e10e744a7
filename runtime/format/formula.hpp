// An integer expression of a model's dimensions, which the runtime evaluates at the sizes of a run.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace nt::runtime {

/// A model file may nest a formula this deep. A constant or a dimension has depth 1.
constexpr int max_formula_depth = 256;

struct Formula {
  /// `divide` rounds down, and its divisor is positive.
  enum class Op : uint8_t { constant, dimension, add, multiply, divide, min, max };
  Op op = Op::constant;
  int64_t value = 0;              ///< The constant, or the dimension's number.
  std::vector<Formula> operands;  ///< Two, unless it is a constant or a dimension.

  /// `sizes` has the value of each dimension. A result that would overflow is the nearest 64-bit integer, and a
  /// divisor below 1 counts as 1.
  int64_t evaluate(std::span<const int64_t> sizes) const {
    if (op == Op::constant) return value;
    return op == Op::dimension ? sizes[value] : combine(operands[0].evaluate(sizes), operands[1].evaluate(sizes));
  }

  struct Bounds {
    int64_t least = 0, most = 0;
  };
  /// No value lies outside the result while each dimension stays within its own bounds.
  Bounds bounds(std::span<const Bounds> dimensions) const;

  bool operator==(const Formula&) const = default;

 private:
  int64_t combine(int64_t a, int64_t b) const;
};

}  // namespace nt::runtime
