#include "tests/opsched_schedules/random_graph.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/base/error.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/convolution.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/normalization.hpp"
#include "graph/ops/pooling.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/scalar.hpp"
#include "tests/opsched_schedules/sized_runs.hpp"

namespace nt {
namespace {

class Generator {
 public:
  Generator(std::mt19937& random, Sizes sizes) : random_(random), varies_(sizes == Sizes::varying) {}

  Graph make(Family family) {
    graph_.output("y", network(family));
    return std::move(graph_);
  }

 private:
  int64_t pick(const Shape& choices) { return choices[random_() % choices.size()]; }
  bool coin() { return pick({0, 1}) == 1; }
  Extent sized(int64_t usual, int64_t least = 0) {
    return varies_ ? testing::random_dimension(graph_, usual, least, random_) : Extent(usual);
  }
  Tensor input(const Shape& shape, DType type = DType::f32) {
    return graph_.input("x" + std::to_string(graph_.inputs().size()), type, shape);
  }
  /// No constant has a size that varies.
  Tensor weights(const Shape& shape) {
    return varies(shape) ? input(shape) : graph_.constant(random_array(DType::f32, shape, random_));
  }

  /// Channels-last as inside a network, or channels-first as at its ends.
  Tensor image(int64_t channels, const Shape& size) {
    const int64_t usual = pick({1, 1, 2, 3});
    const Extent batch = varies_ && size.size() < 3 && capacity_of(size) < 1000 ? sized(usual) : Extent(usual);
    if (pick({0, 1, 2}) == 0) return input(ops::joined(Shape{batch, channels}, size));
    const int rank = static_cast<int>(size.size()) + 2;
    const Tensor last = input(ops::joined(ops::joined(Shape{batch}, size), {channels}));
    return ops::transpose(graph_, last, ops::joined(ops::Axes{0, rank - 1}, ops::axis_range(1, rank - 1)));
  }

  Tensor finish_image(const Tensor& x) {
    if (pick({0, 1, 2}) == 0) return x;
    return ops::transpose(graph_, x, ops::joined(ops::joined(ops::Axes{0}, ops::axis_range(2, x.rank())), {1}));
  }

  Tensor activate(const Tensor& x) {
    const std::array<ops::UnaryFunction, 4> functions{ops::relu, ops::gelu,
                                                      [](const Expr& v) { return ops::clamp(v, -1, 2); },
                                                      [](const Expr& v) { return v * ops::sigmoid(v); }};
    return ops::map(graph_, "activation", x, functions[pick({0, 0, 1, 2, 3})]);
  }

  Tensor epilogue(Tensor x) {
    if (coin()) x = ops::add_channel_bias(graph_, x, weights({x.shape[1]}));
    if (coin()) {
      const Shape per_channel = ops::with(Shape(x.rank(), 1), 1, x.shape[1]);
      x = ops::binary(graph_, Op::mul, x, weights(per_channel));
      x = ops::binary(graph_, Op::sub, x, weights(per_channel));
    }
    if (coin()) x = ops::binary(graph_, Op::add, x, input(x.shape));
    return coin() ? activate(x) : x;
  }

  /// Also gives an image size that the window fits.
  ops::Window window(int rank, Shape& size, const Shape& kernels, const Shape& strides, const Shape& dilations) {
    ops::Window result;
    for (int axis = 0; axis < rank; ++axis) {
      result.kernel.push_back(pick(kernels));
      result.strides.push_back(pick(strides));
      result.dilations.push_back(pick(dilations));
      result.before.push_back(pick({0, 1, 1, 2}) % result.kernel.back());
      result.after.push_back(pick({0, 1, 1, 2}) % result.kernel.back());
      const int64_t usual = result.span(axis) + pick(rank == 3 ? Shape{0, 2, 4} : Shape{0, 2, 4, 5, 8, 10, 16});
      size.push_back(sized(usual, std::max<int64_t>(result.span(axis) - result.before[axis] - result.after[axis], 1)));
    }
    return result;
  }

  Tensor convolve(const Tensor& x, int64_t outputs, const ops::Window& window, int64_t groups, bool constant = true) {
    const Shape shape = ops::joined(Shape{outputs, x.shape[1] / groups}, window.kernel);
    return ops::conv(graph_, x, constant ? weights(shape) : input(shape), window, groups);
  }

  Tensor convolution() {
    Shape size;
    const ops::Window taps =
        window(static_cast<int>(pick({1, 2, 2, 2, 3})), size, {1, 1, 2, 3}, {1, 1, 2, 3}, {1, 1, 2});
    const int64_t groups = pick({1, 1, 1, 2, 3});
    const Tensor x = image(groups * pick({1, 3, 5, 8, 13, 64}), size);
    const int64_t outputs = pick({1, 5, 16, 19, 37});
    if (pick({0, 0, 0, 0, 1}) == 0)
      return epilogue(convolve(x, groups * outputs, taps, groups, pick({0, 1, 1, 1}) == 1));
    ops::Window spread = taps;
    spread.after.assign(size.size(), 0);
    const Tensor w = weights(ops::joined(Shape{x.shape[1], outputs}, taps.kernel));
    return epilogue(ops::conv_transpose(graph_, x, w, spread, groups));
  }

  Tensor winograd() {
    Shape size;
    const ops::Window taps = window(static_cast<int>(pick({1, 2, 2, 2})), size, {1, 2, 3, 3, 3, 3, 5}, {1, 1, 2}, {1});
    const int64_t groups = pick({1, 1, 1, 2, 4});
    const Tensor x = image(groups * pick({8, 11, 16, 19}), size);
    return epilogue(convolve(x, groups * pick({8, 17, 32, 53 / groups}), taps, groups));
  }

  Tensor depthwise() {
    Shape size;
    const ops::Window taps = window(2, size, {1, 3, 3, 5}, {1, 2}, {1, 1, 2});
    const int64_t channels = pick({2, 7, 16, 24, 67});
    const Tensor x = image(channels, size);
    return epilogue(convolve(x, channels * pick({1, 1, 1, 2}), taps, channels));
  }

  Tensor pooling() {
    Shape size;
    ops::Window taps = window(2, size, {2, 3}, {1, 2, 3}, {1, 1, 2});
    taps.ceil_mode = coin();
    const Tensor x = image(pick({1, 5, 16, 41}), size);
    switch (pick({0, 1, 2})) {
      case 0: return ops::max_pool(graph_, x, taps);
      case 1: return ops::average_pool(graph_, x, taps, coin());
      default: return ops::mean(graph_, x, {2, 3}, true);
    }
  }

  Tensor product() {
    const Shape sizes{1, 2, 7, 16, 31, 49, 67};
    const Shape batch = coin() ? Shape{} : Shape{sized(pick({1, 3}))};
    const auto sometimes_sized = [&](int64_t usual) { return varies_ && coin() ? sized(usual) : Extent(usual); };
    const Extent depth = sometimes_sized(pick({1, 3, 16, 37, 256, 768}));
    const auto matrix = [&](const Shape& outer, const Extent& rows, const Extent& columns, bool constant) {
      const bool flipped = coin();
      const Shape shape = ops::joined(outer, flipped ? Shape{columns, rows} : Shape{rows, columns});
      const Tensor stored = constant ? weights(shape) : input(shape);
      return flipped ? ops::transpose(graph_, stored, outer.empty() ? Shape{1, 0} : Shape{0, 2, 1}) : stored;
    };
    const int64_t constant = pick({0, 1, 2, 2});
    const Tensor a = matrix(batch, sized(pick(sizes)), depth, constant == 1);
    const Tensor b = matrix(coin() ? batch : Shape{}, depth, sometimes_sized(pick(sizes)), constant == 2);
    if (varies_ && a.rank() > b.rank() && coin()) {
      return epilogue(ops::matmul(graph_, ops::reshape(graph_, a, {a.shape[0] * a.shape[1], depth}), b));
    }
    return epilogue(ops::matmul(graph_, a, b));
  }

  Tensor row() {
    const Tensor x = input({sized(pick({1, 2, 5})), 2 * pick({1, 3, 7}), sized(pick({1, 4, 19})),
                            varies_ && coin() ? sized(pick({3, 37, 130})) : Extent(pick({3, 16, 37, 256}))});
    const int64_t axis = pick({1, 2, 3, 3, 3});
    switch (pick({0, 1, 2, 3, 4, 5, 6})) {
      case 0: return ops::softmax(graph_, x, {axis});
      case 1: return ops::log_softmax(graph_, activate(x), {axis});
      case 2: return ops::layer_norm(graph_, x, {3}, weights({x.shape[3]}), weights({x.shape[3]}), 1e-2).result;
      case 3: return ops::group_norm(graph_, x, 2, weights({x.shape[1]}), weights({x.shape[1]}), 1e-2);
      case 4: return ops::find_extreme(graph_, x, axis, coin() ? Reducer::argmax : Reducer::argmin, true, coin());
      case 5: return ops::scan(graph_, x, axis, Reducer::sum, coin(), coin());
      default: {
        const ops::Reduction how{coin() ? Reducer::min : Reducer::sum};
        return ops::reduce_axes(graph_, x, coin() ? Shape{axis} : Shape{0, 1, 2, 3}, how);
      }
    }
  }

  Tensor move(const Tensor& x) {
    const int64_t axis = pick(ops::axis_range(0, x.rank()));
    const Shape none(x.rank(), 0);
    switch (pick({0, 1, 2, 3, 4, 5, 6})) {
      case 0: return ops::transpose(graph_, x, ops::joined(ops::axis_range(1, x.rank()), {0}));
      case 1:
        if (varies_)
          return ops::reshape(
              graph_, x,
              coin() ? Shape{x.shape[0] * x.shape[1], 1, x.shape[2]} : Shape{x.shape[2], x.shape[1], x.shape[0]});
        return ops::reshape(graph_, x, {x.shape.back(), -1, x.shape[0]});
      case 2: {
        std::vector<Tensor> parts{x};
        for (int64_t more = pick({1, 1, 3}); more > 0; --more) {
          const Tensor part = input(ops::with(x.shape, axis, sized(pick({1, 16, 32, 43}))), x.type);
          parts.insert(coin() ? parts.begin() : parts.end(), part);
        }
        return ops::concat(graph_, parts, axis);
      }
      case 3: return ops::slice(graph_, x, {{axis, -1, -1000, -pick({1, 2})}});
      case 4: {
        const auto mode = static_cast<ops::PadMode>(pick({0, 0, 1, 3}));
        return ops::pad(graph_, x, ops::with(none, axis, 1), ops::with(none, axis, 2), mode,
                        integer_constant(x.type, 3));
      }
      case 5:
        return x.shape[axis].least() < 3 ? x : ops::gather(graph_, x, input({sized(pick({3, 18}))}, DType::i32), axis);
      default:
        return is_half(x.type) ? x
                               : ops::binary(graph_, pick({0, 1}) == 0 ? Op::max : Op::mul, x, input(x.shape, x.type));
    }
  }

  Tensor movement() {
    const std::array types{DType::f32, DType::f32, DType::f64, DType::f16, DType::i8, DType::i32, DType::i64};
    Tensor x = input({sized(pick({1, 3, 4})), sized(pick({2, 5, 16})), sized(pick({3, 16, 35}))},
                     types[random_() % types.size()]);
    for (int64_t steps = pick({1, 2, 3, 4}); steps > 0; --steps) x = move(x);
    return coin() ? x : ops::convert(graph_, x, coin() ? DType::boolean : types[random_() % types.size()]);
  }

  /// Pieces of real networks, whose stages are fused and grouped.
  Tensor block() {
    if (pick({0, 1, 2}) == 0) {
      const int64_t heads = pick({1, 3});
      const int64_t width = heads * pick({8, 19});
      const Tensor x = input({sized(pick({1, 2})), sized(pick({5, 16, 23})), width});
      const auto project = [&] {
        const Tensor scaled = ops::map(graph_, "mul", ops::matmul(graph_, x, weights({width, width})),
                                       [](const Expr& v) { return ops::operator*(v, 0.3); });
        return ops::split_heads(graph_, scaled, heads);
      };
      const std::array qkv{project(), project(), project()};
      const Tensor mixed = ops::merge_heads(graph_, ops::attention(graph_, qkv[0], qkv[1], qkv[2], {}).result);
      return ops::binary(graph_, Op::add, ops::matmul(graph_, mixed, weights({width, width})), x);
    }
    const bool large = pick({0, 1, 2}) == 0;  // Enough for the stages to be chained.
    const Tensor x = large ? image(pick({3, 5}), {sized(pick({45, 53}), 1), sized(47, 1)})
                           : image(pick({3, 8, 16}), {sized(pick({5, 14}), 1), sized(pick({7, 11}), 1)});
    const int64_t wide = large ? pick({64, 71}) : pick({16, 24, 43});
    const auto padded = [](int64_t kernel, int64_t stride) {
      ops::Window taps = ops::Window::of({kernel, kernel}, stride);
      taps.before = taps.after = {kernel / 2, kernel / 2};
      return taps;
    };
    Tensor y = activate(convolve(x, wide, padded(pick({1, 1, 3}), 1), 1));
    const int64_t stride = pick({1, 2});
    y = coin() ? ops::max_pool(graph_, y, padded(3, stride))
               : activate(convolve(y, wide, padded(pick({3, 5}), stride), wide));
    if (pick({0, 1, 2}) == 0) {
      const Tensor gate = convolve(ops::mean(graph_, y, {2, 3}, true), wide, padded(1, 1), 1);
      y = ops::binary(graph_, Op::mul, y, ops::map(graph_, "sigmoid", gate, ops::sigmoid));
    }
    y = convolve(y, x.shape[1], padded(1, 1), 1);
    if (stride != 1) return y;
    return coin() ? ops::binary(graph_, Op::add, y, x) : ops::concat(graph_, {y, convolve(x, 16, padded(3, 1), 1)}, 1);
  }

  /// Grouped heads attend to keys of a length of their own, or to a cache that the run's keys are appended to.
  Tensor attention() {
    const int64_t groups = pick({1, 2}), heads = groups * pick({1, 3}), features = pick({8, 19, 32});
    const Extent batch = coin() ? sized(2) : Extent(1), length = sized(pick({1, 9, 35}));
    const Extent earlier = sized(pick({6, 40, 150}));
    const bool has_cache = earlier.varies() && pick({0, 1, 1}) == 1;
    const Tensor x = input({batch, length, 16});
    const auto project = [&](int64_t count) {
      return ops::split_heads(graph_, ops::matmul(graph_, x, weights({16, count * features})), count);
    };
    const auto remembered = [&] {
      Tensor past = input({batch, groups, earlier, features});
      if (!has_cache) return past;
      graph_.states.push_back({graph_.inputs().size() - 1, graph_.outputs().size()});
      Tensor present = ops::concat(graph_, {past, project(groups)}, 2);
      graph_.output("present" + std::to_string(present.id), present);
      return present;
    };
    const std::array qkv{project(heads), remembered(), remembered()};
    ops::AttentionOptions options;
    if (const int64_t mask = pick({0, 1, 2}); mask > 0) {
      const Shape scores{1, 1, length, qkv[1].shape[2]};
      options.bias = mask == 1 ? input(scores) : graph_.compute("causal", scores, [&](const Indices& at) {
        const Expr is_seen = apply(Op::le, {index_value(at[3]), index_value(at[2] + earlier)});
        return select(is_seen, real_constant(DType::f32, 0), real_constant(DType::f32, -1e30));
      });
    }
    return ops::merge_heads(graph_, ops::attention(graph_, qkv[0], qkv[1], qkv[2], options).result);
  }

  /// Long enough to be added up in runs, or to be shared between blocks.
  Tensor long_sum() {
    const Extent terms = sized(pick({1100, 4500, 20'000}));
    switch (pick({0, 1, 2, 3})) {
      case 0: return ops::reduce_axes(graph_, input({terms, pick({1, 3, 16})}), {0}, {});
      case 1: return ops::mean(graph_, input({sized(2), terms}), {1}, false);
      case 2: return ops::reduce_axes(graph_, input({terms, 2, sized(3)}), {0, 2}, {});
      default: {
        const Tensor left = input({sized(3), terms});
        return ops::matmul(graph_, left, input({terms, pick({1, 5})}));
      }
    }
  }

  Tensor network(Family family) {
    switch (family) {
      case Family::convolution: return finish_image(convolution());
      case Family::winograd: return finish_image(winograd());
      case Family::depthwise: return finish_image(depthwise());
      case Family::pooling: return finish_image(pooling());
      case Family::product: return product();
      case Family::row: return row();
      case Family::movement: return movement();
      case Family::attention: return attention();
      case Family::long_sum: return long_sum();
      default: return finish_image(block());
    }
  }

  std::mt19937& random_;
  bool varies_;
  Graph graph_;
};

}  // namespace

std::string to_string(Family family) {
  constexpr std::array names{"convolution", "winograd", "depthwise", "pooling",   "product",
                             "row",         "movement", "block",     "attention", "long_sum"};
  return names.at(static_cast<size_t>(family));
}

Graph random_graph(Family family, std::mt19937& random) { return Generator(random, Sizes::fixed).make(family); }

Graph random_varying_graph(Family family, std::mt19937& random) {
  for (int tries = 1;; ++tries) {
    try {
      return Generator(random, Sizes::varying).make(family);
    } catch (const InputError&) {
      // Some operators need a fixed size.
      if (tries == 20) throw;
    }
  }
}

Array random_array(DType type, const Shape& shape, std::mt19937& random) {
  Array array(type, shape);
  for (int64_t i = 0; i < array.size(); ++i) {
    const auto draw = static_cast<double>(random() % 200001);
    array.set_real(i, is_float(type) ? draw / 100000 - 1 : std::fmod(draw, 5) - 2);
  }
  return array;
}

std::string difference(const Array& actual, const Array& expected, double tolerance) {
  if (actual.type() != expected.type() || actual.size() != expected.size()) return "another type or size";
  std::vector<double> sizes{1e-3};
  for (const double value : expected.reals()) {
    if (std::isfinite(value) && value != 0) sizes.push_back(std::max(std::fabs(value), 1e-3));
  }
  const auto median = sizes.begin() + std::ssize(sizes) / 2;
  std::nth_element(sizes.begin(), median, sizes.end());
  const double ordinary = 10 * *median, largest = *std::max_element(median, sizes.end());
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double a = actual.real(i);
    const double b = expected.real(i);
    const double scale = std::min(largest, std::max(ordinary, std::fabs(b)));
    const bool close = is_float(actual.type()) && std::fabs(a - b) <= tolerance * scale;
    if (!close && a != b && !(std::isnan(a) && std::isnan(b))) return fmt::format("element {} is {}, not {}", i, a, b);
  }
  return "";
}

}  // namespace nt
