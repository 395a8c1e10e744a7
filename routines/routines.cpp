#include "routines/routines.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <ranges>
#include <type_traits>

namespace nt {
namespace {

/// Gives each operand the type that its parameter has.
struct Operand {
  void* address;

  template <typename Element>
  operator Element*() const {
    return static_cast<Element*>(address);
  }
};

/// With fewer than this many candidates for each one that is wanted, a heap is slower than partitioning them.
constexpr int64_t candidates_for_heap = 32;

void rank_rows(int64_t rows, int64_t n, int64_t k, const int64_t* keys, int64_t* positions, int64_t* order) {
  for (int64_t row = 0; row < rows; ++row, keys += n, positions += k) {
    const auto precedes = [keys](int64_t a, int64_t b) { return keys[a] < keys[b] || (keys[a] == keys[b] && a < b); };
    if (k * candidates_for_heap < n) {
      const auto candidates = std::views::iota(int64_t{0}, n);
      std::ranges::partial_sort_copy(candidates, std::span(positions, k), precedes);
      continue;
    }
    std::iota(order, order + n, 0);
    std::nth_element(order, order + k, order + n, precedes);
    std::sort(order, order + k, precedes);
    std::copy_n(order, k, positions);
  }
}

int64_t find_nonzero(int64_t n, const uint8_t* flags, int64_t* positions) {
  int64_t count = 0;
  for (int64_t i = 0; i < n; ++i) {
    positions[count] = i;
    count += flags[i] != 0 ? 1 : 0;
  }
  return count;
}

int64_t group_rows(int64_t n, int64_t width, bool sorted, const int64_t* keys, int64_t* firsts, int64_t* groups,
                   int64_t* sizes, int64_t* order) {
  const auto compare = [&](int64_t a, int64_t b) {
    return std::lexicographical_compare_three_way(keys + a * width, keys + (a + 1) * width, keys + b * width,
                                                  keys + (b + 1) * width);
  };
  std::iota(order, order + n, 0);
  std::sort(order, order + n, [&](int64_t a, int64_t b) {
    const std::strong_ordering relation = compare(a, b);
    return std::is_lt(relation) || (std::is_eq(relation) && a < b);
  });
  int64_t* leaders = order + n;  // For each row, the first one that equals it.
  for (int64_t i = 0; i < n; ++i) {
    leaders[order[i]] = i > 0 && std::is_eq(compare(order[i - 1], order[i])) ? leaders[order[i - 1]] : order[i];
  }
  int64_t count = 0;
  for (int64_t i = 0; i < n; ++i) {
    const int64_t row = sorted ? order[i] : i;
    if (leaders[row] == row) {
      firsts[count] = row;
      sizes[count] = 0;
      groups[row] = count++;
    }
    ++sizes[groups[row] = groups[leaders[row]]];
  }
  return count;
}

/// The boxes that one class has kept so far. Each coordinate has a row of its own, so that the loop over them is
/// vectorised.
class KeptBoxes {
 public:
  KeptBoxes(float* rows, int64_t room) : rows_(rows), room_(room) {}
  int64_t size() const { return size_; }

  /// Keeps the box, unless its intersection with a kept one is more than `limit` of their union.
  bool offer(const float* box, float limit) {
    constexpr int64_t boxes_between_exits = 16;
    const float area = (box[2] - box[0]) * (box[3] - box[1]);
    for (int64_t first = 0; first < size_; first += boxes_between_exits) {
      int overlaps = 0;
      for (int64_t i = first; i < std::min(size_, first + boxes_between_exits); ++i) {
        const float height = std::min(box[2], at(2, i)) - std::max(box[0], at(0, i));
        const float width = std::min(box[3], at(3, i)) - std::max(box[1], at(1, i));
        const float common = height * width;
        overlaps |= int{height > 0} & int{width > 0} & int{common / (area + at(4, i) - common) > limit};
      }
      if (overlaps != 0) return false;
    }
    for (int row = 0; row < 4; ++row) at(row, size_) = box[row];
    at(4, size_++) = area;
    return true;
  }

 private:
  float& at(int row, int64_t box) { return rows_[row * room_ + box]; }

  float* rows_;
  int64_t room_;
  int64_t size_ = 0;
};

/// It is larger for a higher score, and then for an earlier box.
int64_t candidate_key(float score, int64_t box) {
  const int64_t size = std::bit_cast<int32_t>(std::fabs(score));
  return (score < 0 ? -size : size) * (int64_t{1} << 32) + (~box & UINT32_MAX);
}

int64_t suppress_boxes(std::span<const int64_t> arguments, const float* corners, const float* scores,
                       const float* limits, const int64_t* wanted, int64_t* chosen, int64_t* heap, float* rows) {
  const int64_t classes = arguments[1], n = arguments[2], most = std::clamp<int64_t>(*wanted, 0, arguments[3]);
  int64_t count = 0;
  for (int64_t list = 0; list < arguments[0] * classes; ++list, scores += n) {
    int64_t* end = heap;
    for (int64_t i = 0; i < n; ++i) {
      *end = candidate_key(scores[i], i);
      end += int{std::isnan(limits[1]) ? !std::isnan(scores[i]) : scores[i] > limits[1]};
    }
    std::make_heap(heap, end);
    for (KeptBoxes kept(rows, most); end != heap && kept.size() < most;) {
      std::pop_heap(heap, end--);
      const int64_t box = ~*end & UINT32_MAX;
      if (!kept.offer(corners + 4 * (list / classes * n + box), limits[0])) continue;
      std::ranges::copy(std::array{list / classes, list % classes, box}, chosen + 3 * count++);
    }
  }
  return count;
}

template <typename Element>
Element combined(Combination how, Element a, Element b) {
  // Integers wrap, and a NaN wins a comparison.
  using Wrapping = std::conditional_t<std::is_integral_v<Element>, uint64_t, Element>;
  if (how == Combination::add) return static_cast<Element>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
  if (how == Combination::multiply) return static_cast<Element>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
  return std::isnan(b) || (how == Combination::max ? b > a : b < a) ? b : a;
}

template <typename Element>
void scatter_rows(std::span<const int64_t> arguments, const Element* data, const int64_t* targets,
                  const Element* values, Element* result) {
  const int64_t width = arguments[2];
  const auto how = static_cast<Combination>(arguments[4]);
  std::copy_n(data, arguments[0] * width, result);
  for (int64_t update = 0; update < arguments[1]; ++update, values += width) {
    Element* row = result + targets[update] * width;
    if (width == 1) {
      *row = how == Combination::overwrite ? *values : combined(how, *row, *values);
    } else if (how == Combination::overwrite) {
      std::copy_n(values, width, row);
    } else {
      std::transform(row, row + width, values, row, [how](Element a, Element b) { return combined(how, a, b); });
    }
  }
}

}  // namespace

void run_routine(Routine routine, std::span<const int64_t> arguments, void* const* operands, Draws& draws) {
  const auto at = [&](int position) { return Operand{operands[position]}; };
  const auto integers = [&](int position) { return static_cast<int64_t*>(operands[position]); };
  const auto scatter = [&]<typename Element>(Element) { scatter_rows<Element>(arguments, at(0), at(1), at(2), at(3)); };
  switch (routine) {
    case Routine::rank: return rank_rows(arguments[0], arguments[1], arguments[2], at(0), at(1), at(2));
    case Routine::nonzero: *integers(2) = find_nonzero(arguments[0], at(0), at(1)); return;
    case Routine::unique:
      *integers(4) = group_rows(arguments[0], arguments[1], arguments[2] != 0, at(0), at(1), at(2), at(3), at(5));
      return;
    case Routine::suppress:
      *integers(5) = suppress_boxes(arguments, at(0), at(1), at(2), at(3), at(4), at(6), at(7));
      return;
    case Routine::scatter:
      switch (static_cast<Scattered>(arguments[3])) {
        case Scattered::bytes: return scatter(uint8_t{});
        case Scattered::float32: return scatter(float{});
        case Scattered::float64: return scatter(double{});
        case Scattered::int64: return scatter(int64_t{});
        case Scattered::uint64: return scatter(uint64_t{});
      }
      return;
    case Routine::draw:
      integers(0)[0] = static_cast<int64_t>(draws.count++);
      integers(0)[1] = static_cast<int64_t>(draws.entropy);
      return;
  }
}

}  // namespace nt
