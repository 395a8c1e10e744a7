#include "opsched/cpu/lower/walk.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace nt::cpu {
namespace {

using LowerPart = std::function<void(const Interval&)>;

/// A varying axis can end in a tile of any size. Up to this many sizes each get code of their own, and so do more if
/// the axis is so short that its last tile is much of the work. Otherwise the last tile is made of powers of two.
constexpr int64_t most_exact_tails = 8, tiles_of_short_axis = 2;

/// How many of an interval's points can lie inside [0, extent), as its start varies. The set may hold more than occurs.
std::set<int64_t> possible_counts(const Interval& interval, int64_t extent) {
  int64_t step = 0;
  for (const Term& term : interval.start.terms()) step = std::gcd(step, term.coefficient);
  const Range range = interval.start.range();
  std::set<int64_t> counts;
  for (int64_t start = range.min; start <= range.max; start += std::max<int64_t>(step, 1)) {
    counts.insert(std::max<int64_t>(std::min(start + interval.extent, extent) - std::max<int64_t>(start, 0), 0));
  }
  return counts;
}

/// Takes the largest of the sizes that fits. The least is known to.
void choose_size(BlockBuilder& builder, const Walk& walk, const std::set<int64_t>& sizes, const LowerPart& lower) {
  const int64_t most = walk.varies() ? walk.count.range().max : *walk.counts.rbegin();
  const std::function<void(std::set<int64_t>::reverse_iterator)> choose = [&](auto size) {
    const bool fixed_tail = *size < walk.span && walk.count.is_constant();
    const auto body = [&] { lower({walk.start + (fixed_tail ? walk.count - *size : walk.offset), *size}); };
    if (std::next(size) == sizes.rend()) return body();
    builder.branch({{walk.count - walk.offset - *size, most, 0}}, body, [&] { choose(std::next(size)); });
  };
  if (!sizes.empty()) choose(sizes.rbegin());
}

void masked_vectors(BlockBuilder& builder, const Index& start, const Index& left, int64_t span, int lanes,
                    const LowerPart& lower) {
  const Var vector = fresh_var(ceil_div(span, lanes));
  const int64_t width = std::min<int64_t>(lanes, span);
  builder.loop(vector, (left + (lanes - 1)) / lanes, [&] {
    const Index first = start + Index(vector) * lanes;
    lower({first, width, first + builder.clamp(left - 1 - Index(vector) * lanes, width - 1)});
  });
}

void powers_of_two(BlockBuilder& builder, const Index& start, const Index& left, int64_t span, int64_t grain,
                   const LowerPart& lower) {
  for (auto size = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(span - 1))); size > 0; size /= 2) {
    if (grain % (2 * size) == 0) break;
    builder.branch({{left / size % 2 - 1, 1, 0}}, [&] { lower({start + left / (2 * size) * (2 * size), size}); });
  }
}

}  // namespace

bool Walk::always_whole(int64_t size) const {
  return !varies() && std::ranges::all_of(counts, [&](int64_t value) { return value % size == 0; });
}

Interval Walk::rest() const {
  return {start + offset, span, varies() ? std::optional(start + count - 1) : std::nullopt};
}

Walk walk_over(BlockBuilder& builder, const Var& axis, const Interval& interval) {
  const auto& [start, size, last] = interval;
  Walk walk{.start = start.range().min < 0 ? builder.clamp(start, axis.extent) : start,
            .count = size,
            .span = size,
            .usual = size};
  if (!axis.varies() && !last) {
    walk.counts = possible_counts(interval, axis.extent);
    if (walk.counts != std::set{size})
      walk.count = builder.clamp(builder.clamp(start + size, axis.extent) - walk.start, size);
    walk.may_be_empty = walk.counts.erase(0) > 0;
    return walk;
  }
  const Index end = builder.least(start + size, axis.count());
  walk.count = builder.clamp((last ? builder.least(end, *last + 1) : end) - walk.start, size);
  walk.typical = std::max<int64_t>(axis.typical(), 1);
  walk.usual = std::min(last ? ceil_div(size, block_stretch) : size, walk.typical);
  walk.may_be_empty = true;
  if (start == 0 && size == axis.extent && !last) walk.grain = axis.count().factor();
  return walk;
}

void for_each_tile_size(BlockBuilder& builder, const Walk& walk, int lanes, const LowerPart& lower) {
  std::set<int64_t> sizes;
  for (const int64_t count : walk.counts) {
    if (count >= walk.span) sizes.insert(walk.span);
    if (count % walk.span != 0) sizes.insert(count % walk.span);
  }
  if (!walk.varies()) return choose_size(builder, walk, sizes, lower);
  const int64_t grain = std::gcd(walk.grain, walk.span);
  const bool is_short = walk.typical <= tiles_of_short_axis * walk.span;
  if (grain == walk.span || (lanes == 1 && (walk.span / grain <= most_exact_tails || is_short))) {
    for (int64_t size = grain; size <= walk.span; size += grain) sizes.insert(size);
    return choose_size(builder, walk, sizes, lower);
  }
  const Index start = walk.start + walk.offset, left = builder.clamp(walk.count - walk.offset, walk.span);
  const auto if_left = [&](int64_t size, const BlockBuilder::Body& otherwise) {
    size == 0 ? otherwise() : builder.branch({{left - size, 1, 0}}, [&] { lower({start, size}); }, otherwise);
  };
  if_left(walk.span, [&] {
    if (lanes > 1) return masked_vectors(builder, start, left, walk.span, lanes, lower);
    if_left(walk.typical % walk.span, [&] { powers_of_two(builder, start, left, walk.span, grain, lower); });
  });
}

}  // namespace nt::cpu
