// Keeps an outlier in a convolution's input from spoiling the outputs whose window does not hold it.
//
// Winograd's algorithm mixes all the pixels of a tile, so each output carries a rounding error in proportion to the
// tile's largest value, and one NaN reaches them all. Such tiles take the direct sum instead:
//
// 1. The stage `levels` finds each tile's largest value, and the largest at each of a few pixels, the witnesses. Every
//    window holds a witness. Values count as they weigh in the sums, so channels may have different scales.
// 2. If the tile's level is far above a witness's, or huge, or NaN, the input transform turns the tile's first pixel
//    into NaN. That reaches the first product of the tile in every column.
// 3. The output transform takes its detour, the convolution as it is written, where that product is NaN.
#include <algorithm>

#include "opsched/plan/winograd_algorithm.hpp"

namespace nt {
namespace {

/// A tile's level may be this many times a witness's. The outputs then err by at most about 1e-3 of an ordinary one. In
/// trained ResNets, on photographs, no ratio is above 14.
constexpr double widest_ratio_of_large_tile = 32, widest_ratio_of_small_tile = 128;
/// Each way. Up to here, the transforms magnify errors less than a tenth as much as the largest ones do.
constexpr int64_t most_points_of_small_tile = 6;
/// Below this level, no transform or sum of products comes near overflowing.
constexpr double highest_level = 0x1p64;
/// Even a channel whose weights are zero counts this much, since its transform can overflow by itself.
constexpr double least_gain = 0x1p-40;

Expr magnitude(const Expr& value) { return apply(Op::abs, {value}); }

/// The largest magnitude, or NaN if there is one. Magnitudes are ordered as their bits are, with NaN above infinity,
/// and the maximum of integers takes a third of the instructions.
Expr largest_magnitude(std::vector<Expr> values) {
  constexpr size_t chains = 4;  // That do not wait for each other.
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = bitcast(DType::i32, magnitude(values[i]));
    if (i >= chains) values[i] = apply(Op::max, {values[i - chains], values[i]});
  }
  Expr largest = values.back();
  for (size_t i = 2; i <= std::min(chains, values.size()); ++i) {
    largest = apply(Op::max, {largest, values[values.size() - i]});
  }
  return bitcast(DType::f32, largest);
}

/// Along one window of a tile.
struct Witness {
  int64_t point = 0;
  int64_t first_output = 0;  ///< Of those that rely on it.
};

/// As few as can be, and none in the padding after the data, where it would always be zero.
std::vector<Witness> choose_witnesses(const Convolution& conv, const SlidingWindow& window, int size) {
  int64_t last_tap = window.taps.extent - 1;
  while (last_tap > 0 && is_padding_at_end(conv, window, last_tap)) --last_tap;
  std::vector<Witness> witnesses;
  for (int64_t output = 0; output < size; ++output) {
    const int64_t start = output * window.stride;
    if (!witnesses.empty() && witnesses.back().point >= start) continue;
    const int64_t end = start + window.taps.extent - 1;
    // Where the axis varies, any output may be the last.
    const int64_t last_output = window.axis.varies() ? output : (window.axis.extent - 1) % size;
    witnesses.push_back({output > last_output ? end : std::min(end, last_output * window.stride + last_tap), output});
  }
  return witnesses;
}

/// For each input channel, the largest magnitude of its weights.
Task find_gains(const Convolution& conv) {
  const Tensor source{0, conv.weights.type(), conv.weights->tensor.shape};
  const auto gain = [&](const Indices& at) {
    std::vector<Var> axes;
    for (const SlidingWindow& window : conv.windows) axes.push_back(window.taps);
    axes.push_back(fresh_var(conv.group_columns()));
    const Bindings in_group{{conv.channel, at[0] % conv.channel.extent},
                            {conv.column, at[0] / conv.channel.extent * conv.group_columns() + axes.back()}};
    const Expr weight =
        cast(DType::f32, load(source, substitute(conv.weights->indices, in_group), conv.weights->args[0]));
    return apply(Op::max, {reduce(Reducer::max, axes, magnitude(weight)), constant_like(weight, least_gain)});
  };
  return {"find gains", {{source, true}}, {make_stage(1, {conv.groups * conv.channel.extent}, gain)}};
}

}  // namespace

std::vector<Operand> winograd_operands(const Task& task, const Convolution& conv) {
  std::vector<Operand> operands = plain_plan(task).operands;
  const int weights = conv.weights->tensor.id, first_id = static_cast<int>(operands.size());
  const Task gains = find_gains(conv);
  operands.push_back({{first_id, conv.weights.type(), conv.weights->tensor.shape}, weights, {}, true});
  operands.push_back({{first_id + 1, DType::f32, gains.output().shape}, weights, gains, true});
  return operands;
}

/// Row 0 is the whole tile's level, and each further row a witness's.
void WinogradAlgorithm::make_levels(int id, const Tensor& gains) {
  const Var tile = fresh_var(tiles()), channel = fresh_var(gains.shape[0]);
  std::vector<Expr> pixels;
  for (int64_t point = 0; point < element_count(points_); ++point) {
    pixels.push_back(data_at(tile, unflatten(point, points_), channel));
  }
  const Expr yes = integer_constant(DType::boolean, 1);
  std::vector<Expr> values{largest_magnitude(pixels)}, needed{yes};

  std::vector<std::vector<Witness>> witnesses;
  Shape counts;
  for (const SlidingWindow& window : conv_.windows) {
    counts.push_back(std::ssize(witnesses.emplace_back(choose_witnesses(conv_, window, size_))));
  }
  for (int64_t number = 0; number < element_count(counts); ++number) {
    const Indices choice = unflatten(number, counts);
    Indices point, first_output;
    for (size_t w = 0; w < choice.size(); ++w) {
      point.emplace_back(witnesses[w][choice[w].offset()].point);
      first_output.emplace_back(witnesses[w][choice[w].offset()].first_output);
    }
    values.push_back(data_at(tile, point, channel));
    // An edge tile may end before the outputs that rely on a witness.
    needed.push_back(yes);
    for (const SlidingWindow& window : conv_.windows) {
      const Index position = substitute(Index(window.axis), locate(tile, first_output));
      needed.back() = both(needed.back(), in_range(position, window.axis.count()));
    }
  }

  const Var row = fresh_var(std::ssize(values));
  const Expr level = reduce(Reducer::max, {channel}, magnitude(choose(row, values) * load(gains, {channel})));
  const Expr body = select(choose(row, needed), level, constant_like(level, highest_level));
  levels = plain_stage({{id, DType::f32, {row.extent, tile.count()}}, {row, tile}, body}, "levels");
  levels.is_guard = true;
}

Expr WinogradAlgorithm::is_tame(const Index& tile) const {
  const Expr level = load(levels.tensor, {0, tile});
  const bool is_small = std::ranges::max(points_) <= most_points_of_small_tile;
  const Expr least =
      level * constant_like(level, 1 / (is_small ? widest_ratio_of_small_tile : widest_ratio_of_large_tile));
  Expr tame = apply(Op::lt, {level, constant_like(level, highest_level)});
  for (int64_t row = 1; row < levels.tensor.shape[0]; ++row) {
    tame = both(tame, apply(Op::le, {least, load(levels.tensor, {row, tile})}));
  }
  return tame;
}

}  // namespace nt
