#include "graph/ops/pooling.hpp"

#include <algorithm>

#include "graph/ops/elementwise.hpp"

namespace nt::ops {
namespace {

Shape pooled_shape(Graph& graph, const Tensor& x, const Window& window) {
  const Shape positions = window.positions(graph, x.shape);
  return joined(part(x.shape, 0, 2), positions);
}

std::string describe(std::string_view name, const Tensor& x, const Window& window) {
  return fmt::format("{} {} {}", name, window.describe(), to_string(x.shape));
}

Expr reduce_window(Reducer reducer, const Tensor& x, const Window& window, const Indices& i) {
  const std::vector<Var> taps = fresh_vars(window.kernel);
  return reduce(reducer, taps, load(x, window.source(i, to_indices(taps)), identity_of(reducer, x.type)));
}

/// How many taps of the window at `position` along one axis count towards its average.
Expr tap_count(const Window& window, int axis, const Extent& extent, const Index& position, bool count_padding) {
  const Index start = position * window.strides[axis] - window.before[axis];
  const Index before = count_padding ? start + window.before[axis] : start;
  const Index after = Index(count_padding ? extent + window.after[axis] : extent) - start - window.span(axis);
  const auto taps_outside = [&](const Index& margin) {
    return margin.lowest().least() >= 0 ? index_value(0) : relu(index_value(-(margin / window.dilations[axis])));
  };
  return maximum(index_value(window.kernel[axis]) - taps_outside(before) - taps_outside(after), index_value(1));
}

}  // namespace

Tensor max_pool(Graph& graph, const Tensor& x, const Window& window) {
  const Shape shape = pooled_shape(graph, x, window);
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
      const Expr extent = index_value(x.shape[axis]);
      within = within * extent + apply(Op::rem, {rest, extent});
      rest = rest / extent;
    }
    return rest * index_value(size_of(part(x.shape, 2, x.rank()))) + within;
  });
}

Tensor average_pool(Graph& graph, const Tensor& x, const Window& window, bool count_padding) {
  const Shape shape = pooled_shape(graph, x, window);
  const Shape positions = part(shape, 2, x.rank());
  const auto divisor = [&](const Indices& at) {
    Expr product = index_value(1);
    for (int axis = 0; axis < window.rank(); ++axis) {
      product = product * tap_count(window, axis, x.shape[axis + 2], at[axis], count_padding);
    }
    return cast(x.type, product);
  };
  const std::string label = describe("avg_pool", x, window);
  const auto sum = [&](const Indices& i) { return reduce_window(Reducer::sum, x, window, i); };
  const auto divided_by = [&](const Expr& count) {
    return graph.compute(label, shape, [&](const Indices& i) { return sum(i) / count; });
  };
  if (const Expr any = divisor(to_indices(fresh_vars(positions))); any->op == Op::constant) return divided_by(any);
  Tensor table = graph.compute("", positions, divisor);
  if (graph.is_constant(table)) {
    require_table(positions, "counting each window's taps");
    const Array counts = graph.value(table);
    if (std::ranges::count(counts.reals(), counts.real(0)) == counts.size()) {
      return divided_by(real_constant(x.type, counts.real(0)));
    }
    table = graph.constant(counts);
  }
  return map(graph, label, graph.compute("", shape, sum), table, std::divides<>());
}

Tensor norm_pool(Graph& graph, const Tensor& x, const Window& window, int64_t p) {
  require(p > 0, "the norm's order must be positive, not {}", p);
  const auto order = static_cast<double>(p);
  const Tensor powers =
      map(graph, "", x, [&](const Expr& v) { return power(unary(Op::abs, v), constant_like(v, order)); });
  const Tensor sums = graph.compute("", pooled_shape(graph, x, window),
                                    [&](const Indices& i) { return reduce_window(Reducer::sum, powers, window, i); });
  return map(graph, describe("lp_pool", x, window), sums,
             [&](const Expr& sum) { return power(sum, constant_like(sum, 1 / order)); });
}

}  // namespace nt::ops
