#include "graph/ops/quantization.hpp"

#include "graph/expr/narrow.hpp"
#include "graph/ops/reduction.hpp"

namespace nt::ops {
namespace {

/// The scale or zero point for the element i of x.
Expr parameter(const Graph& graph, const Tensor& values, const Tensor& x, const Quantization& how, const Indices& i) {
  if (size_of(values.shape) == 1) return broadcast_load(graph, values, Indices(values.rank()));
  const int axis = resolve_axis(how.axis, x.rank());
  return load(values, how.block == 0 ? Indices{i[axis]} : with(i, axis, i[axis] / how.block));
}

void require_fit(const Tensor& x, const Quantization& how) {
  require(how.block >= 0 && how.block <= max_elements, "the block size {} is out of range", how.block);
  const auto check = [&](const Tensor& values, std::string_view role) {
    const int axis = resolve_axis(how.axis, x.rank());
    if (how.block == 0)
      return require_shape(values, {x.shape[axis]},
                           fmt::format("the {} for axis {} of {}", role, axis, to_string(x.shape)));
    require_shape(
        values, with(x.shape, axis, ceil_div(x.shape[axis], how.block)),
        fmt::format("the {} for blocks of {} along axis {} of {}", role, how.block, axis, to_string(x.shape)));
  };
  if (size_of(how.scale.shape) != 1 || (how.block != 0 && how.scale.rank() > 0)) check(how.scale, "scale");
  if (size_of(how.zero.shape) != 1) check(how.zero, "zero point");
}

/// Below this, the extremes of rows cost more in a kernel's call than they save.
constexpr int64_t least_elements_for_rows = 2048;
constexpr int upwards = 0, downwards = 1;

/// Gives the largest element of a tensor for `upwards`, and the largest of its negation for `downwards`.
using Reach = std::function<Expr(int direction)>;

Reach reach_of_whole(Graph& graph, const Tensor& x) {
  const Axes all = axis_range(0, x.rank());
  const Tensor low = reduce_axes(graph, x, all, {Reducer::min, false, "min"});
  const Tensor high = reduce_axes(graph, x, all, {Reducer::max, false, "max"});
  return [=](int direction) { return direction == upwards ? load(high, {}) : -load(low, {}); };
}

/// One stage finds both extremes of each position of axis -2, so it reads x once and threads can share it.
Reach reach_by_rows(Graph& graph, const Tensor& x) {
  const int axis = x.rank() - 2;
  const Tensor extremes = graph.compute("extremes " + to_string(x.shape), {x.shape[axis], 2}, [&](const Indices& i) {
    std::vector<Var> others = fresh_vars(x.shape);
    const Expr element = load(x, with(to_indices(others), axis, i[0]));
    others.erase(others.begin() + axis);
    return reduce(Reducer::max, others, element * cast(x.type, index_value(1 - i[1] * 2)));
  });
  return [=](int direction) {
    const Var row = fresh_var(extremes.shape[0]);
    return reduce(Reducer::max, {row}, load(extremes, {row, direction}));
  };
}

}  // namespace

Tensor quantize(Graph& graph, const Tensor& x, const Quantization& how, DType precision) {
  require(is_integer(how.zero.type), "cannot quantise to {}", to_string(how.zero.type));
  require(is_float(precision), "the precision must be a float type, not {}", to_string(precision));
  require_fit(x, how);
  const DType real = is_half(precision) ? DType::f32 : precision;
  const auto rounded = [&](const Expr& value) { return cast(real, cast(precision, value)); };
  // A stage of its own, so that the quotient is rounded to its type first: that decides which values are ties.
  const Tensor steps = graph.compute("", x.shape, [&](const Indices& i) {
    const Expr quotient = rounded(load(x, i)) / rounded(parameter(graph, how.scale, x, how, i));
    return rounded(quotient);
  });
  return graph.compute("quantize", x.shape, [&](const Indices& i) {
    return quantised(how.zero.type, load(steps, i), cast(real, parameter(graph, how.zero, x, how, i)));
  });
}

Tensor dequantize(Graph& graph, const Tensor& x, const Quantization& how) {
  require(is_integer(x.type) && how.zero.type == x.type, "cannot dequantise {} with a zero point of {}",
          to_string(x.type), to_string(how.zero.type));
  require_fit(x, how);
  return graph.compute("dequantize", x.shape, [&](const Indices& i) {
    const Expr steps = cast(how.scale.type, load(x, i)) - cast(how.scale.type, parameter(graph, how.zero, x, how, i));
    return steps * parameter(graph, how.scale, x, how, i);
  });
}

Quantization spanning_quantization(Graph& graph, const Tensor& x) {
  require(is_float(x.type), "cannot quantise {}", to_string(x.type));
  const Reach reach = x.rank() >= 2 && capacity_of(x.shape) >= least_elements_for_rows ? reach_by_rows(graph, x)
                                                                                       : reach_of_whole(graph, x);
  const Tensor scale = graph.compute("quantize_scale", {}, [&](const Indices&) {
    const Expr span = relu(reach(upwards)) + relu(reach(downwards));
    return select(equal(span, 0), constant_like(span, 1), span / 255);
  });
  return {scale, graph.compute("zero_point", {}, [&](const Indices&) {
            return quantised(DType::u8, relu(reach(downwards)) / load(scale, {}), real_constant(x.type, 0));
          })};
}

}  // namespace nt::ops
