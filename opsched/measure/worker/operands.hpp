// The memory that the worker's kernels run on.
#pragma once

#include <cstddef>
#include <cstdint>

#include "opsched/measure/wire/values.hpp"
#include "runtime/pages.hpp"

namespace nt {

/// What lies on each side of a buffer, to show a stray write.
constexpr int64_t guard_bytes = 4096;
constexpr std::byte guard_byte{0xff};

/// Memory between two poisoned guards. A write past either end shows, and a read past one gives NaN.
/// Copies share it.
class GuardedBuffer {
 public:
  GuardedBuffer() = default;
  explicit GuardedBuffer(int64_t bytes) { resize(bytes); }

  /// Lays new guards. The content is then undefined.
  void resize(int64_t bytes);
  void fill(std::byte value);
  bool guards_are_intact() const;

  std::byte* data() const { return pages_.data() + guard_bytes; }
  int64_t size() const { return size_; }
  /// The memory that it takes up.
  int64_t footprint() const { return size_ + 2 * guard_bytes; }

 private:
  runtime::Pages pages_;
  int64_t size_ = 0;
};

/// Scratch for each thread, with a poisoned gap after each one's part.
class GuardedScratch {
 public:
  /// Poisons all of it.
  void prepare(int threads, int64_t bytes);
  bool guards_are_intact() const;
  std::byte* base() const { return buffer_.data(); }
  int64_t stride() const { return stride_; }

 private:
  GuardedBuffer buffer_;
  int64_t bytes_ = 0;
  int64_t stride_ = 0;
};

/// Magnitudes of 0.004 to 0.03, like trained weights: no sum overflows, and none comes near a denormal.
inline Recipe weight_recipe(int64_t bytes) {
  return {.count = bytes / 4, .least = 8, .most = 64, .exponent = -11, .either_sign = true};
}

/// Random floats, as many as the network's weights. Reading a moving window of them finds the caches as a kernel in
/// the network finds them, and needs no copies of its own weights.
class WeightPool {
 public:
  /// Makes it at least this large. Growing invalidates earlier windows.
  void reserve(int64_t bytes);
  /// The next `bytes`, which are within what was reserved.
  std::byte* next_window(int64_t bytes);

 private:
  runtime::Pages pages_;
  int64_t cursor_ = 0;
};

}  // namespace nt
