#include "graph/ops/reduction.hpp"

#include <algorithm>

#include "graph/ops/movement.hpp"

namespace nt::ops {
namespace {

/// Each round of a scan combines this many earlier results, so n elements cost n log n and not n².
constexpr int64_t scan_radix = 16;

}  // namespace

Tensor reduce_axes(Graph& graph, const Tensor& x, const Axes& axes, const Reduction& how) {
  std::vector<bool> reduced(x.rank());
  for (const int64_t axis : resolve_axes(axes, x.rank())) reduced[axis] = true;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!reduced[axis] || how.keep_axes) shape.push_back(reduced[axis] ? Extent(1) : x.shape[axis]);
  }
  const std::string label = how.name.empty() ? "" : fmt::format("{} {}", how.name, to_string(x.shape));
  return graph.compute(label, shape, [&](const Indices& i) {
    std::vector<Var> vars;
    Indices source;
    for (int axis = 0, next = 0; axis < x.rank(); ++axis) {
      source.push_back(reduced[axis] ? Index(vars.emplace_back(fresh_var(x.shape[axis]))) : i[next]);
      if (!reduced[axis] || how.keep_axes) ++next;
    }
    Expr value = how.before ? how.before(load(x, source)) : load(x, source);
    if (!vars.empty()) value = reduce(how.reducer, vars, value);
    return how.after ? how.after(value) : value;
  });
}

Tensor mean(Graph& graph, const Tensor& x, const Axes& axes, bool keep_axes, std::string_view name) {
  Extent count = 1;
  for (const int64_t axis : resolve_axes(axes, x.rank())) count = count * x.shape[axis];
  Reduction how{.keep_axes = keep_axes, .name = name, .after = [&](const Expr& sum) {
                  return cast(x.type, sum / cast(sum.type(), index_value(count)));
                }};
  if (is_integer(x.type) && byte_size(x.type) < 8) how.before = [](const Expr& v) { return cast(DType::i64, v); };
  return reduce_axes(graph, x, axes, how);
}

Tensor log_sum_exp(Graph& graph, const Tensor& x, const Axes& axes, bool keep_axes) {
  const auto finite = [](const Expr& v) { return select(below(unary(Op::abs, v), infinity), v, constant_like(v, 0)); };
  const Tensor shift = map(graph, "", reduce_axes(graph, x, axes, {.reducer = Reducer::max}), finite);
  const Tensor growth =
      map(graph, "", x, shift, [](const Expr& v, const Expr& top) { return unary(Op::exp, v - top); });
  const Tensor result = map(graph, "log_sum_exp " + to_string(x.shape), reduce_axes(graph, growth, axes, {}), shift,
                            [](const Expr& sum, const Expr& top) { return unary(Op::log, sum) + top; });
  return keep_axes ? result : squeeze(graph, result, axes);
}

Tensor find_extreme(Graph& graph, const Tensor& x, int64_t axis, Reducer reducer, bool keep_axis, bool last) {
  const Extent extent = x.shape[resolve_axis(axis, x.rank())];
  require(require_at_most(graph, 1, extent), "an empty axis has no extreme");
  const Tensor source = last ? slice(graph, x, {{axis, -1, -extent - 1, -1}}) : x;
  const Tensor found = reduce_axes(graph, source, {axis}, {reducer, keep_axis, to_string(reducer)});
  return last ? map(graph, "", found, [&](const Expr& at) { return index_value(extent - 1) - at; }) : found;
}

Tensor scan(Graph& graph, const Tensor& x, int64_t axis, Reducer reducer, bool exclusive, bool reverse) {
  const int along = resolve_axis(axis, x.rank());
  const int64_t extent = x.shape[along].most();
  const std::string label = fmt::format("cumulative_{} {}", to_string(reducer), to_string(x.shape));
  Tensor result = x;
  for (int64_t stride = 1; stride == 1 || stride < extent; stride *= scan_radix) {
    result = graph.compute(label, x.shape, [&](const Indices& i) {
      const Var j = fresh_var(std::clamp<int64_t>(ceil_div(extent, stride), 1, scan_radix));
      const Index distance = Index(j) * stride + (exclusive && stride == 1 ? 1 : 0);
      const Index source = reverse ? i[along] + distance : i[along] - distance;
      return reduce(reducer, {j}, load(result, with(i, along, source), identity_of(reducer, x.type)));
    });
  }
  return result;
}

Tensor running_log_sum_exp(Graph& graph, const Tensor& x, int64_t axis) {
  const int along = resolve_axis(axis, x.rank());
  require(is_float(x.type), "the input must be floats, not {}", to_string(x.type));
  // No one shift suits every prefix, so pairs of results are joined, each with a shift of its own.
  Tensor result = x;
  for (int64_t stride = 1; stride < x.shape[along].most(); stride *= 2) {
    result = graph.compute("cumulative_log_sum_exp " + to_string(x.shape), x.shape, [&](const Indices& i) {
      const Expr own = load(result, i);
      const Expr earlier = load(result, with(i, along, i[along] - stride), real_constant(x.type, -infinity));
      const Expr high = maximum(own, earlier);
      return select(below(unary(Op::abs, high), infinity),
                    high + log_one_plus(unary(Op::exp, minimum(own, earlier) - high)), high);
    });
  }
  return result;
}

}  // namespace nt::ops
