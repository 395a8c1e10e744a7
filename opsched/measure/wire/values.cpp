#include "opsched/measure/wire/values.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <sstream>
#include <stdexcept>

namespace nt {
namespace {

/// Values this large are masks, such as attention's -10000, and would blind the check if they set its scale.
constexpr double mask_magnitude = 5e3;

/// SplitMix64's output function.
uint64_t scramble(uint64_t state) {
  state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9;
  state = (state ^ state >> 27) * 0x94d049bb133111eb;
  return state ^ state >> 31;
}

struct Half {
  uint16_t bits;
  Half() = default;
  /// Only for zero and normal values that it holds exactly.
  explicit Half(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    bits = value == 0 ? 0 : (wide >> 16 & 0x8000) | ((wide & 0x7fffffff) - (112 << 23)) >> 13;
  }
  explicit operator double() const {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double finite = std::ldexp(exponent == 0 ? fraction : fraction + 1024, std::max(exponent, 1) - 25);
    return std::copysign(exponent < 31 ? finite : fraction == 0 ? INFINITY : NAN, bits & 0x8000 ? -1 : 1);
  }
};

struct Brain {
  uint16_t bits;
  Brain() = default;
  explicit Brain(float value) : bits(std::bit_cast<uint32_t>(value) >> 16) {}
  explicit operator double() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

/// Calls `use` with a value of the float type and that type's tolerance; false for other types.
template <typename Use>
bool if_float(int32_t type, const Use& use) {
  switch (type) {
    case NETTUNE_FLOAT32: use(float{}, 1e-3); return true;
    case NETTUNE_FLOAT64: use(double{}, 1e-6); return true;
    case NETTUNE_FLOAT16: use(Half{}, 4e-3); return true;
    case NETTUNE_BFLOAT16: use(Brain{}, 3e-2); return true;
    default: return false;
  }
}

template <typename Float>
std::string compare_floats(const Float* actual, const Float* expected, int64_t count, double tolerance,
                           int64_t strays) {
  double scale = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double magnitude = std::abs(static_cast<double>(expected[i]));
    if (magnitude < mask_magnitude && magnitude > scale) scale = magnitude;
  }
  int64_t wrong = 0, first = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto is = static_cast<double>(actual[i]), should = static_cast<double>(expected[i]);
    const bool agree = std::isfinite(should) ? std::abs(is - should) <= tolerance * std::max(scale, std::abs(should))
                                             : is == should || (std::isnan(is) && std::isnan(should));
    if (!agree && wrong++ == 0) first = i;
  }
  if (wrong <= strays) return {};
  std::ostringstream text;
  text << wrong << " of " << count << " values differ; number " << first << " is " << static_cast<double>(actual[first])
       << ", not " << static_cast<double>(expected[first]);
  return text.str();
}

}  // namespace

int element_bytes(int32_t type) {
  const runtime::ElementType* found = runtime::find_element_type(type);
  if (!found) throw std::invalid_argument("unknown element type " + std::to_string(type));
  return found->bytes;
}

void generate(const Recipe& recipe, std::byte* data) {
  const uint64_t start = scramble(recipe.seed + 1);
  const uint64_t span = std::min<uint64_t>(recipe.most - recipe.least + 1, uint64_t{1} << 32);
  const auto bits_at = [start](int64_t i) { return scramble(start + i * 0x9e3779b97f4a7c15); };
  const auto integer_of = [&](uint64_t bits) { return recipe.least + static_cast<int64_t>((bits >> 32) * span >> 32); };
  const bool is_float = if_float(recipe.type, [&]<typename Float>(Float, double) {
    const float unit = std::ldexp(1.0F, recipe.exponent);
    const float units[2] = {unit, recipe.either_sign ? -unit : unit};
    for (int64_t i = 0; i < recipe.count; ++i) {
      const uint64_t bits = bits_at(i);
      reinterpret_cast<Float*>(data)[i] = Float(static_cast<float>(integer_of(bits)) * units[bits & 1]);
    }
  });
  if (is_float) return;
  const int width = element_bytes(recipe.type);
  for (int64_t i = 0; i < recipe.count; ++i) {
    const int64_t value = integer_of(bits_at(i));
    std::memcpy(data + i * width, &value, width);
  }
}

std::byte poison_byte(int32_t type) {
  return if_float(type, [](auto, double) {}) ? std::byte{0xff} : std::byte{0xa5};
}

int64_t find_poison(int32_t type, const std::byte* data, int64_t count) {
  int64_t found = -1;
  if_float(type, [&]<typename Float>(Float, double) {
    constexpr uint64_t poison = ~uint64_t{0};
    for (int64_t i = 0; i < count; ++i) {
      if (std::memcmp(data + i * sizeof(Float), &poison, sizeof(Float)) == 0) {
        found = i;
        return;
      }
    }
  });
  return found;
}

std::string find_mismatch(int32_t type, const std::byte* actual, const std::byte* expected, int64_t count,
                          double least_tolerance, int64_t strays) {
  const int width = element_bytes(type);
  if (std::memcmp(actual, expected, count * width) == 0) return {};
  std::string mismatch;
  const bool is_float = if_float(type, [&]<typename Float>(Float, double tolerance) {
    mismatch = compare_floats(reinterpret_cast<const Float*>(actual), reinterpret_cast<const Float*>(expected), count,
                              std::max(tolerance, least_tolerance), strays);
  });
  if (is_float) return mismatch;
  int64_t wrong = 0;
  for (int64_t i = 0; i < count; ++i) wrong += std::memcmp(actual + i * width, expected + i * width, width) != 0;
  if (wrong <= strays) return {};
  const int64_t first = (std::mismatch(actual, actual + count * width, expected).first - actual) / width;
  return std::to_string(wrong) + " of " + std::to_string(count) + " values differ, the first being number " +
         std::to_string(first);
}

}  // namespace nt
