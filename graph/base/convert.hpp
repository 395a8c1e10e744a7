// Conversions between element types. Floats are carried in a double; all else in an int64, with uint64 as its bits.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "graph/base/dtype.hpp"

namespace nt {

/// A float32 that rounds to half precision as the value itself does. The nearest one may be a tie that the value is
/// not, so an inexact result is cut towards zero and has its last bit set.
inline float round_to_odd(double value) {
  const auto single = static_cast<float>(value);
  if (single == value || std::isnan(value)) return single;
  const uint32_t overshoot = std::fabs(single) > std::fabs(value) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(single) - overshoot) | 1);
}

/// The nearest value of a float type.
inline double round_to(DType type, double value) {
  if (type == DType::f64) return value;
  if (type == DType::f32) return static_cast<float>(value);
  return from_half_bits(type, to_half_bits(type, round_to_odd(value)));
}

/// The value of an integer type with the same low bits; for a boolean, whether it is not zero.
inline int64_t wrap_to(DType type, int64_t value) {
  switch (type) {
    case DType::i8: return static_cast<int8_t>(value);
    case DType::i16: return static_cast<int16_t>(value);
    case DType::i32: return static_cast<int32_t>(value);
    case DType::u8: return static_cast<uint8_t>(value);
    case DType::u16: return static_cast<uint16_t>(value);
    case DType::u32: return static_cast<uint32_t>(value);
    case DType::boolean: return value != 0 ? 1 : 0;
    default: return value;
  }
}

/// The nearest value of the float type `to`.
inline double integer_to_real(DType from, int64_t value, DType to = DType::f64) {
  const bool negative = value < 0 && from != DType::u64;
  uint64_t size = negative ? -static_cast<uint64_t>(value) : value;
  // The low bits that a double cannot hold are gathered into one that it can, so that only the last step rounds.
  constexpr uint64_t lost = 0x7ff;
  if (to != DType::f64 && size >> 53 != 0) size = (size | ((size & lost) + lost)) & ~lost;
  return round_to(to, negative ? -static_cast<double>(size) : static_cast<double>(size));
}

/// Truncates and saturates; NaN gives 0.
inline int64_t real_to_integer(DType to, double value) {
  if (to == DType::boolean) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  const int magnitude_bits = 8 * byte_size(to) - (is_signed_integer(to) ? 1 : 0);
  const auto largest = static_cast<int64_t>(~uint64_t{0} >> (64 - magnitude_bits));
  const double limit = std::ldexp(1.0, magnitude_bits);
  if (value >= limit) return largest;
  if (is_signed_integer(to)) return value <= -limit ? -largest - 1 : static_cast<int64_t>(value);
  return value <= 0 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(value));
}

}  // namespace nt
