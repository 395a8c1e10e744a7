#include "opsched/measure/worker/operands.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/cpu/kernel.hpp"

namespace nt {
namespace {

constexpr int64_t page_bytes = 4096;

bool is_guard(const std::byte* start, int64_t bytes) {
  return std::all_of(start, start + bytes, [](std::byte value) { return value == guard_byte; });
}

}  // namespace

void GuardedBuffer::resize(int64_t bytes) {
  size_ = bytes;
  if (pages_.size() < footprint()) pages_ = runtime::Pages::huge(footprint());
  std::fill_n(pages_.data(), guard_bytes, guard_byte);
  std::fill_n(data() + size_, guard_bytes, guard_byte);
}

void GuardedBuffer::fill(std::byte value) { std::memset(data(), static_cast<int>(value), size_); }

bool GuardedBuffer::guards_are_intact() const {
  return is_guard(pages_.data(), guard_bytes) && is_guard(data() + size_, guard_bytes);
}

void GuardedScratch::prepare(int threads, int64_t bytes) {
  bytes_ = bytes;
  stride_ = runtime::round_up(bytes, page_bytes) + page_bytes;
  buffer_.resize(threads * stride_);
  buffer_.fill(guard_byte);
}

bool GuardedScratch::guards_are_intact() const {
  for (int64_t start = 0; start < buffer_.size(); start += stride_) {
    if (!is_guard(base() + start + bytes_, stride_ - bytes_)) return false;
  }
  return buffer_.guards_are_intact();
}

void WeightPool::reserve(int64_t bytes) {
  if (bytes <= pages_.size()) return;
  // A loaded model has its weights on the same kind of pages.
  pages_ = runtime::Pages::huge(runtime::round_up(bytes, page_bytes));
  cursor_ = 0;
  generate(weight_recipe(pages_.size()), pages_.data());
}

std::byte* WeightPool::next_window(int64_t bytes) {
  if (cursor_ + bytes > pages_.size()) cursor_ = 0;
  std::byte* window = pages_.data() + cursor_;
  cursor_ += runtime::round_up(bytes, runtime::buffer_alignment);
  return window;
}

}  // namespace nt
