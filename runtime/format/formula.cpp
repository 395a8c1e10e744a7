#include "runtime/format/formula.hpp"

#include <algorithm>
#include <limits>

namespace nt::runtime {

int64_t Formula::combine(int64_t a, int64_t b) const {
  using Limits = std::numeric_limits<int64_t>;
  int64_t result = 0;
  switch (op) {
    case Op::add: return !__builtin_add_overflow(a, b, &result) ? result : a < 0 ? Limits::min() : Limits::max();
    case Op::multiply:
      return !__builtin_mul_overflow(a, b, &result) ? result : (a < 0) != (b < 0) ? Limits::min() : Limits::max();
    case Op::divide: return b <= 1 ? a : a / b - (a % b < 0 ? 1 : 0);
    case Op::min: return std::min(a, b);
    default: return std::max(a, b);
  }
}

Formula::Bounds Formula::bounds(std::span<const Bounds> dimensions) const {
  if (op == Op::constant) return {value, value};
  if (op == Op::dimension) return dimensions[value];
  // Each operation is monotonic in one operand while the other is fixed, so its extremes lie at the corners.
  const Bounds a = operands[0].bounds(dimensions), b = operands[1].bounds(dimensions);
  const auto [least, most] = std::minmax(
      {combine(a.least, b.least), combine(a.least, b.most), combine(a.most, b.least), combine(a.most, b.most)});
  return {least, most};
}

}  // namespace nt::runtime
