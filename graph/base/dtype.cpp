#include "graph/base/dtype.hpp"

#include <bit>
#include <cmath>
#include <limits>

namespace nt {
namespace {

/// Drops the low `count` bits, rounding to nearest even.
uint32_t round_off(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

}  // namespace

uint16_t to_half_bits(DType type, float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000;
  if (type == DType::bf16) return std::isnan(value) ? sign | 0x7fc0 : round_off(bits, 16);
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520.0F) return sign | 0x7c00;
  if (magnitude < 0x1p-14F) return sign | static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  return sign | round_off((bits & 0x7fffffff) - ((127U - 15U) << 23), 13);
}

float from_half_bits(DType type, uint16_t bits) {
  if (type == DType::bf16) return std::bit_cast<float>(uint32_t{bits} << 16);
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  float magnitude = std::ldexp(static_cast<float>(exponent == 0 ? 2 * fraction : 1024 + fraction), exponent - 25);
  if (exponent == 31) {
    magnitude = fraction == 0 ? std::numeric_limits<float>::infinity() : std::numeric_limits<float>::quiet_NaN();
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

}  // namespace nt
