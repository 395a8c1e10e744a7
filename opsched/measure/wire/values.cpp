#include "opsched/measure/wire/values.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <sstream>
#include <stdexcept>

namespace nt {
namespace {

/// Values this large are masks, such as attention's -10000, and would blind the check if they set its scale.
constexpr double mask_magnitude = 5e3;
/// Of the largest differences, and again of evenly spread ones.
constexpr size_t reported_differences = 128;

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

/// A difference with its size, which is infinite if just one of the values is finite.
using Found = std::pair<double, Difference>;

template <typename Value>
Found difference_at(int64_t position, const Value* actual, const Value* expected, double allowance) {
  Difference difference{.position = position, .allowance = allowance};
  std::memcpy(&difference.actual, actual + position, sizeof(Value));
  std::memcpy(&difference.expected, expected + position, sizeof(Value));
  const double size = std::abs(static_cast<double>(actual[position]) - static_cast<double>(expected[position]));
  return {std::isnan(size) ? INFINITY : size, difference};
}

template <typename Value>
Mismatch summarise(const std::vector<Found>& found, const Value* actual, const Value* expected, int64_t count) {
  if (found.empty()) return {};
  const int64_t first = found[0].second.position;
  std::ostringstream text;
  text << found.size() << " of " << count << " values differ; number " << first << " is "
       << static_cast<double>(actual[first]) << ", not " << static_cast<double>(expected[first]);
  std::vector<Found> chosen(std::min(found.size(), reported_differences));
  std::ranges::partial_sort_copy(found, chosen, std::greater(), &Found::first, &Found::first);
  for (size_t i = 0; found.size() > reported_differences && i < reported_differences; ++i) {
    chosen.push_back(found[i * (found.size() - 1) / (reported_differences - 1)]);
  }
  Mismatch mismatch{text.str()};
  for (const Found& each : chosen) mismatch.differences.push_back(each.second);
  return mismatch;
}

template <typename Float>
Mismatch compare_floats(const Float* actual, const Float* expected, int64_t count, double tolerance) {
  double scale = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double magnitude = std::abs(static_cast<double>(expected[i]));
    if (magnitude < mask_magnitude && magnitude > scale) scale = magnitude;
  }
  std::vector<Found> found;
  for (int64_t i = 0; i < count; ++i) {
    const auto is = static_cast<double>(actual[i]), should = static_cast<double>(expected[i]);
    const double allowance = std::isfinite(should) ? tolerance * std::max(scale, std::abs(should)) : 0;
    const bool agree = is == should || std::abs(is - should) <= allowance || (std::isnan(is) && std::isnan(should));
    if (!agree) found.push_back(difference_at(i, actual, expected, allowance));
  }
  return summarise(found, actual, expected, count);
}

template <typename Integer>
Mismatch compare_integers(const std::byte* actual_bytes, const std::byte* expected_bytes, int64_t count) {
  const auto* actual = reinterpret_cast<const Integer*>(actual_bytes);
  const auto* expected = reinterpret_cast<const Integer*>(expected_bytes);
  std::vector<Found> found;
  for (int64_t i = 0; i < count; ++i) {
    if (actual[i] != expected[i]) found.push_back(difference_at(i, actual, expected, 0));
  }
  return summarise(found, actual, expected, count);
}

/// Visits each run of elements that lie side by side: where it starts among them all and in the buffer, and its length.
template <typename Visit>
void for_each_run(const Layout& layout, int64_t count, const Visit& visit) {
  const int64_t length = layout.strides.back() == 1 ? layout.shape.back() : 1;
  for (int64_t dense = 0; dense < count; dense += length) {
    int64_t stored = layout.offset, rest = dense;
    for (size_t d = layout.shape.size(); d-- > 0; rest /= layout.shape[d])
      stored += rest % layout.shape[d] * layout.strides[d];
    visit(dense, stored, length);
  }
}

}  // namespace

int element_bytes(int32_t type) {
  const runtime::ElementType* found = runtime::find_element_type(type);
  if (!found) throw std::invalid_argument("unknown element type " + std::to_string(type));
  return found->bytes;
}

int64_t Layout::span(int64_t count) const {
  int64_t last = offset;
  for (size_t d = 0; d < shape.size(); ++d) last += (shape[d] - 1) * strides[d];
  return shape.empty() || count == 0 ? count : last + 1;
}

int64_t stored_bytes(const Recipe& recipe) { return recipe.layout.span(recipe.count) * element_bytes(recipe.type); }

void generate_stored(const Recipe& recipe, std::byte* data) {
  if (recipe.layout.shape.empty()) return generate(recipe, data);
  const int width = element_bytes(recipe.type);
  std::vector<std::byte> values(recipe.count * width);
  generate(recipe, values.data());
  std::fill_n(data, stored_bytes(recipe), poison_byte(recipe.type));
  for_each_run(recipe.layout, recipe.count, [&](int64_t dense, int64_t stored, int64_t length) {
    std::copy_n(values.data() + dense * width, length * width, data + stored * width);
  });
}

std::vector<std::byte> gather_stored(int32_t type, const Layout& layout, int64_t count, const std::byte* data) {
  const int width = element_bytes(type);
  std::vector<std::byte> values(count * width);
  for_each_run(layout, count, [&](int64_t dense, int64_t stored, int64_t length) {
    std::copy_n(data + stored * width, length * width, values.data() + dense * width);
  });
  return values;
}

void generate(const Recipe& recipe, std::byte* data) {
  if (!recipe.given.empty()) return void(std::memcpy(data, recipe.given.data(), recipe.count * sizeof(int64_t)));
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

Mismatch find_mismatch(int32_t type, const std::byte* actual, const std::byte* expected, int64_t count,
                       double least_tolerance) {
  if (std::memcmp(actual, expected, count * element_bytes(type)) == 0) return {};
  Mismatch mismatch;
  const bool is_float = if_float(type, [&]<typename Float>(Float, double tolerance) {
    mismatch = compare_floats(reinterpret_cast<const Float*>(actual), reinterpret_cast<const Float*>(expected), count,
                              std::max(tolerance, least_tolerance));
  });
  if (is_float) return mismatch;
  switch (type) {
    case NETTUNE_INT8: return compare_integers<int8_t>(actual, expected, count);
    case NETTUNE_INT16: return compare_integers<int16_t>(actual, expected, count);
    case NETTUNE_INT32: return compare_integers<int32_t>(actual, expected, count);
    case NETTUNE_INT64: return compare_integers<int64_t>(actual, expected, count);
    case NETTUNE_UINT16: return compare_integers<uint16_t>(actual, expected, count);
    case NETTUNE_UINT32: return compare_integers<uint32_t>(actual, expected, count);
    case NETTUNE_UINT64: return compare_integers<uint64_t>(actual, expected, count);
    default: return compare_integers<uint8_t>(actual, expected, count);
  }
}

}  // namespace nt
