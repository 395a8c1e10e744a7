#include "graph/ops/quantization.hpp"

#include "graph/expr/narrow.hpp"
#include "graph/ops/reduction.hpp"

namespace nt::ops {
namespace {

/// The scale or zero point for the element i of x.
Expr parameter(const Graph& graph, const Tensor& values, const Tensor& x, const Quantization& how, const Indices& i) {
  if (element_count(values.shape) == 1) return broadcast_load(graph, values, Indices(values.rank()));
  const int axis = resolve_axis(how.axis, x.rank());
  require(how.block >= 0 && how.block <= max_elements, "the block size {} is out of range", how.block);
  const Shape shape = how.block == 0 ? Shape{x.shape[axis]} : with(x.shape, axis, ceil_div(x.shape[axis], how.block));
  require_shape(values, shape, "the scale and the zero point");
  return load(values, how.block == 0 ? Indices{i[axis]} : with(i, axis, i[axis] / how.block));
}

}  // namespace

Tensor quantize(Graph& graph, const Tensor& x, const Quantization& how, DType precision) {
  require(is_integer(how.zero.type), "cannot quantise to {}", to_string(how.zero.type));
  require(is_float(precision), "the precision must be a float type, not {}", to_string(precision));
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
  return graph.compute("dequantize", x.shape, [&](const Indices& i) {
    const Expr steps = cast(how.scale.type, load(x, i)) - cast(how.scale.type, parameter(graph, how.zero, x, how, i));
    return steps * parameter(graph, how.scale, x, how, i);
  });
}

Quantization spanning_quantization(Graph& graph, const Tensor& x) {
  const Axes all = axis_range(0, x.rank());
  const Tensor low = reduce_axes(graph, x, all, {Reducer::min, false, "min"});
  const Tensor high = reduce_axes(graph, x, all, {Reducer::max, false, "max"});
  const Tensor scale = map(graph, "", low, high, [](const Expr& a, const Expr& b) {
    const Expr span = relu(b) + relu(-a);
    return select(equal(span, 0), constant_like(span, 1), span / 255);
  });
  return {scale, map(graph, "", low, scale, [](const Expr& a, const Expr& step) {
            return cast(DType::u8, unary(Op::round, relu(-a) / step));
          })};
}

}  // namespace nt::ops
