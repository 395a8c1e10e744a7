#include "graph/ops/pooling.hpp"

#include <algorithm>

#include "graph/ops/elementwise.hpp"

namespace nt::ops {
namespace {

Shape pooled_shape(const Tensor& x, const Window& window) {
  const Shape positions = window.positions(x.shape);
  return joined(part(x.shape, 0, 2), positions);
}

std::string describe(std::string_view name, const Tensor& x, const Window& window) {
  return fmt::format("{} {} {}", name, window.describe(), to_string(x.shape));
}

Expr reduce_window(Reducer reducer, const Tensor& x, const Window& window, const Indices& i) {
  const std::vector<Var> taps = fresh_vars(window.kernel);
  return reduce(reducer, taps, load(x, window.source(i, to_indices(taps)), identity_of(reducer, x.type)));
}

/// How many taps of each window along one axis count towards its average.
std::vector<double> tap_counts(const Window& window, int axis, int64_t extent, int64_t positions, bool count_padding) {
  const int64_t first = count_padding ? -window.before[axis] : Extent(0);
  const int64_t last = extent - 1 + (count_padding ? window.after[axis] : Extent(0));
  std::vector<double> counts;
  for (int64_t position = 0; position < positions; ++position) {
    const int64_t start = position * window.strides[axis] - window.before[axis];
    const int64_t low = std::max<int64_t>(0, ceil_div(first - start, window.dilations[axis]));
    const int64_t high = std::min<int64_t>(window.kernel[axis] - 1, floor_div(last - start, window.dilations[axis]));
    counts.push_back(static_cast<double>(std::max<int64_t>(1, high - low + 1)));
  }
  return counts;
}

}  // namespace

Tensor max_pool(Graph& graph, const Tensor& x, const Window& window) {
  const Shape shape = pooled_shape(x, window);
  return graph.compute(describe("max_pool", x, window), shape,
                       [&](const Indices& i) { return reduce_window(Reducer::max, x, window, i); });
}

Tensor max_pool_positions(Graph& graph, const Tensor& x, const Window& window, bool column_major) {
  const Tensor largest = max_pool(graph, x, window);
  const Tensor first = graph.compute(describe("max_pool_indices", x, window), largest.shape, [&](const Indices& i) {
    const std::vector<Var> taps = fresh_vars(window.kernel);
    const Indices source = window.source(i, to_indices(taps));
    Expr found = either(equal(load(x, source), load(largest, i)), is_nan(load(x, source)));
    for (int axis = 2; axis < x.rank(); ++axis) found = both(found, in_range(source[axis], x.shape[axis]));
    return reduce(Reducer::min, taps,
                  select(found, index_value(ordinal(source, x.shape)), identity_of(Reducer::min, DType::i64)));
  });
  if (!column_major) return first;
  return map(graph, "", first, [&](Expr rest) {
    Expr within = constant_like(rest, 0);
    for (int axis = x.rank() - 1; axis >= 2; --axis) {
      const Expr extent = integer_constant(DType::i64, x.shape[axis]);
      within = within * extent + apply(Op::rem, {rest, extent});
      rest = rest / extent;
    }
    return rest * integer_constant(DType::i64, element_count(part(x.shape, 2, x.rank()))) + within;
  });
}

Tensor average_pool(Graph& graph, const Tensor& x, const Window& window, bool count_padding) {
  const Shape shape = pooled_shape(x, window);
  require_table(part(shape, 2, x.rank()), "counting each window's taps");
  std::vector<double> divisors{1};
  for (int axis = 0; axis < window.rank(); ++axis) {
    const std::vector<double> counts = tap_counts(window, axis, x.shape[axis + 2], shape[axis + 2], count_padding);
    std::vector<double> products;
    for (const double outer : divisors) {
      for (const double count : counts) products.push_back(outer * count);
    }
    divisors = std::move(products);
  }
  const std::string label = describe("avg_pool", x, window);
  const auto sum = [&](const Indices& i) { return reduce_window(Reducer::sum, x, window, i); };
  if (std::ranges::count(divisors, divisors[0]) == divisors.size()) {
    return graph.compute(label, shape, [&](const Indices& i) { return sum(i) / divisors[0]; });
  }
  const Tensor table = graph.constant(Array::of_reals(x.type, part(shape, 2, x.rank()), divisors));
  return map(graph, label, graph.compute("", shape, sum), table, std::divides<>());
}

Tensor norm_pool(Graph& graph, const Tensor& x, const Window& window, int64_t p) {
  require(p > 0, "the norm's order must be positive, not {}", p);
  const auto order = static_cast<double>(p);
  const Tensor powers =
      map(graph, "", x, [&](const Expr& v) { return power(unary(Op::abs, v), constant_like(v, order)); });
  const Tensor sums = graph.compute("", pooled_shape(x, window),
                                    [&](const Indices& i) { return reduce_window(Reducer::sum, powers, window, i); });
  return map(graph, describe("lp_pool", x, window), sums,
             [&](const Expr& sum) { return power(sum, constant_like(sum, 1 / order)); });
}

}  // namespace nt::ops
