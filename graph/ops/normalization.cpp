#include "graph/ops/normalization.hpp"

#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"

namespace nt::ops {
namespace {

std::string describe(std::string_view name, const Tensor& x) { return fmt::format("{} {}", name, to_string(x.shape)); }

Expr exp_of_difference(const Expr& a, const Expr& b) { return unary(Op::exp, a - b); }

}  // namespace

Tensor softmax(Graph& graph, const Tensor& x, const Axes& axes) {
  const Tensor growth = map(graph, "", x, reduce_axes(graph, x, axes, {.reducer = Reducer::max}), exp_of_difference);
  return map(graph, describe("softmax", x), growth, reduce_axes(graph, growth, axes, {}), std::divides<>());
}

Tensor masked_softmax(Graph& graph, const Tensor& x, const Axes& axes) {
  // Only such a row has a maximum below the lowest finite value, or a sum below 1.
  const auto at_least = [](double bound) { return [=](const Expr& v) { return maximum(v, constant_like(v, bound)); }; };
  const double lowest =
      x.type == DType::f64 ? std::numeric_limits<double>::lowest() : std::numeric_limits<float>::lowest();
  const Tensor top = reduce_axes(graph, x, axes, {.reducer = Reducer::max, .after = at_least(lowest)});
  const Tensor growth = map(graph, "", x, top, exp_of_difference);
  return map(graph, describe("softmax", x), growth, reduce_axes(graph, growth, axes, {.after = at_least(1)}),
             std::divides<>());
}

Tensor log_softmax(Graph& graph, const Tensor& x, const Axes& axes) {
  const Tensor top = reduce_axes(graph, x, axes, {.reducer = Reducer::max});
  // In one sum, the maximum's term of 1 would swallow the small ones and make a small loss zero. So each term is split
  // into two parts that are summed apart. A term up to ½ is all low, and 1 is all high.
  const auto sum_of = [&](const UnaryFunction& part) {
    const auto term = [&](const Expr& v, const Expr& most) { return relu(part(exp_of_difference(v, most))); };
    return reduce_axes(graph, map(graph, "", x, top, term), axes, {});
  };
  const Tensor high = sum_of([](const Expr& v) { return v * 2 - 1; });
  const Tensor low = sum_of([](const Expr& v) { return minimum(v, 1 - v); });
  const Tensor logarithm =
      map(graph, "", low, high, [](const Expr& a, const Expr& b) { return log_one_plus(a + (b - 1)); });
  return map_all(graph, describe("log_softmax", x), {x, top, logarithm},
                 [](const Elements& e) { return e[0] - e[1] - e[2]; });
}

Moments moments(Graph& graph, const Tensor& x, const Axes& axes) {
  const Tensor centre = mean(graph, x, axes, true, "");
  const Tensor squares = map(graph, "", x, centre, [](const Expr& v, const Expr& m) { return square(v - m); });
  return {centre, mean(graph, squares, axes, true, "")};
}

Tensor inverse_deviation(Graph& graph, const Tensor& variance, double epsilon) {
  return map(graph, "", variance, [&](const Expr& v) { return 1 / unary(Op::sqrt, v + epsilon); });
}

Tensor batch_norm(Graph& graph, const Tensor& x, const Tensor& scale, const Tensor& bias, const Moments& statistics,
                  double epsilon) {
  if (x.rank() == 1) {  // One channel.
    const Tensor column = reshape(graph, x, {x.shape[0], 1});
    return reshape(graph, batch_norm(graph, column, scale, bias, statistics, epsilon), x.shape);
  }
  require(x.rank() >= 2, "the input needs a batch and a channel axis, but its shape is {}", to_string(x.shape));
  const int end = scale.rank() > 1 ? x.rank() : 2;
  for (const Tensor* parameter : {&scale, &bias, &statistics.mean, &statistics.variance}) {
    require_shape(*parameter, part(x.shape, 1, end), "each parameter");
  }
  const Tensor factor = map(graph, "", scale, statistics.variance,
                            [&](const Expr& s, const Expr& v) { return s / unary(Op::sqrt, v + epsilon); });
  const Tensor shift =
      map_all(graph, "", {bias, statistics.mean, factor}, [](const Elements& e) { return e[0] - e[1] * e[2]; });
  return graph.compute("batch_norm", x.shape, [&](const Indices& i) {
    return load(x, i) * load(factor, part(i, 1, end)) + load(shift, part(i, 1, end));
  });
}

std::pair<Tensor, Moments> training_batch_norm(Graph& graph, const Tensor& x, const Tensor& scale, const Tensor& bias,
                                               double epsilon) {
  const Moments kept = moments(graph, x, joined({0}, axis_range(2, x.rank())));
  const Shape channels{element_count(kept.mean.shape)};
  const auto per_channel = [&](const Tensor& parameter) {
    require_shape(parameter, channels, "each parameter");
    return reshape(graph, parameter, kept.mean.shape);
  };
  const Tensor result =
      map_all(graph, describe("batch_norm", x),
              {x, kept.mean, inverse_deviation(graph, kept.variance, epsilon), per_channel(scale), per_channel(bias)},
              [](const Elements& e) { return (e[0] - e[1]) * e[2] * e[3] + e[4]; });
  return {result, {reshape(graph, kept.mean, channels), reshape(graph, kept.variance, channels)}};
}

Normalized layer_norm(Graph& graph, const Tensor& x, const Axes& axes, const Tensor& scale,
                      const std::optional<Tensor>& bias, double epsilon, std::string_view name) {
  require_broadcasts_to(graph, scale, x.shape, "the scale");
  const Moments statistics = moments(graph, x, axes);
  const Tensor inverse = inverse_deviation(graph, statistics.variance, epsilon);
  std::vector<Tensor> operands{x, statistics.mean, inverse, scale};
  if (bias) require_broadcasts_to(graph, operands.emplace_back(*bias), x.shape, "the bias");
  const Tensor result = map_all(graph, describe(name, x), operands, [&](const Elements& e) {
    const Expr scaled = (e[0] - e[1]) * e[2] * e[3];
    return bias ? scaled + e[4] : scaled;
  });
  return {result, statistics.mean, inverse};
}

Tensor rms_norm(Graph& graph, const Tensor& x, const Axes& axes, const Tensor& scale, double epsilon) {
  require_broadcasts_to(graph, scale, x.shape, "the scale");
  const Tensor inverse = inverse_deviation(graph, mean(graph, map(graph, "", x, square), axes, true, ""), epsilon);
  return map_all(graph, describe("rms_norm", x), {x, inverse, scale},
                 [&](const Elements& e) { return cast(scale.type, e[0] * e[1]) * e[2]; });
}

Tensor group_norm(Graph& graph, const Tensor& x, int64_t groups, const Tensor& scale, const Tensor& bias,
                  double epsilon) {
  const int64_t channels = x.shape[resolve_axis(1, x.rank())];
  require(groups > 0 && channels % groups == 0, "{} channels do not form {} groups", channels, groups);
  require_shape(scale, {channels}, "the scale");
  require_shape(bias, {channels}, "the bias");
  const Shape split = groups == channels ? Shape{channels} : Shape{groups, channels / groups};
  const Tensor grouped = reshape(graph, x, joined(joined({x.shape[0]}, split), part(x.shape, 2, x.rank())));
  const Shape parameters = joined(split, Shape(x.rank() - 2, 1));
  const Normalized normalized =
      layer_norm(graph, grouped, axis_range(2, grouped.rank()), reshape(graph, scale, parameters),
                 reshape(graph, bias, parameters), epsilon, groups == channels ? "instance_norm" : "group_norm");
  return reshape(graph, normalized.result, x.shape);
}

Tensor local_response_norm(Graph& graph, const Tensor& x, int64_t size, double alpha, double beta, double bias) {
  const int channel = resolve_axis(1, x.rank());
  require(size > 0 && size <= max_elements, "the size {} is out of range", size);
  const Tensor sums = graph.compute("", x.shape, [&](const Indices& i) {
    const Var j = fresh_var(size);
    return reduce(Reducer::sum, {j}, square(load(x, with(i, channel, i[channel] + j - (size - 1) / 2))));
  });
  return map(graph, describe("lrn", x), x, sums, [&](const Expr& v, const Expr& sum) {
    return v * unary(Op::exp, unary(Op::log, sum * (alpha / static_cast<double>(size)) + bias) * -beta);
  });
}

Tensor unit_norm(Graph& graph, const Tensor& x, int64_t axis, int64_t p) {
  require(p == 1 || p == 2, "the norm's order must be 1 or 2, not {}", p);
  const Tensor norm = reduce_axes(graph, x, {axis},
                                  {.before = [&](const Expr& v) { return p == 1 ? unary(Op::abs, v) : square(v); },
                                   .after = [&](const Expr& sum) { return p == 1 ? sum : unary(Op::sqrt, sum); }});
  return map(graph, describe("lp_norm", x), x, norm,
             [](const Expr& v, const Expr& n) { return select(equal(n, 0), n, v / n); });
}

}  // namespace nt::ops
