// Normalisations, the softmax family and its losses.
#include "graph/ops/normalization.hpp"

#include "frontend/onnx/operators.hpp"
#include "graph/ops/loss.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

double epsilon(Node& node) { return node.real("epsilon", 1e-5F); }

Axes axes_from(Node& node, int64_t default_axis) {
  const int rank = node.input(0).rank();
  return axis_range(resolve_axis(node.integer("axis", default_axis), rank), rank);
}

/// Until operator set 13 the input was seen as a matrix, whose rows start at the axis.
Axes softmax_axes(Node& node) {
  return node.opset < 13 ? axes_from(node, 1) : Axes{resolve_axis(node.integer("axis", -1), node.input(0).rank())};
}

Values hardmax(Node& node) {
  const Tensor& x = node.input(0);
  const Axes axes = softmax_axes(node);
  const Shape rows{size_of(part(x.shape, 0, axes.front())), size_of(part(x.shape, axes.front(), axes.back() + 1)),
                   size_of(part(x.shape, axes.back() + 1, x.rank()))};
  if (is_empty(rows)) return {x};
  const Tensor best =
      reduce_axes(node.graph, reshape(node.graph, x, rows), {1}, {Reducer::argmax, false, to_string(Reducer::argmax)});
  const Tensor marks = node.graph.compute("hardmax", rows, [&](const Indices& i) {
    return cast(x.type, equal(load(best, {i[0], i[2]}), index_value(i[1])));
  });
  return {reshape(node.graph, marks, x.shape)};
}

/// The type that the statistics are asked for in. They are computed in it or in the input's, whichever is wider.
DType stash_type(Node& node) {
  const DType type = element_type(node.integer("stash_type", 1));
  require(is_float(type), "stash_type must be a float type, not {}", to_string(type));
  return type;
}

Tensor widened_input(Node& node, int position) {
  const bool wide = stash_type(node) == DType::f64 || node.input(0).type == DType::f64;
  return convert(node.graph, node.input(position), wide ? DType::f64 : DType::f32);
}

Values batch_normalization(Node& node) {
  Graph& graph = node.graph;
  const Tensor& x = node.input(0);
  const auto parameter = [&](int position) { return convert(graph, node.input(position), x.type); };
  const double momentum = node.real("momentum", 0.9F);
  if (node.opset < 9) node.accept("spatial");  // The parameters' shapes say the same.
  const Moments running{parameter(3), parameter(4)};
  if (!node.flag("training_mode")) return {batch_norm(graph, x, parameter(1), parameter(2), running, epsilon(node))};

  const auto [result, current] = training_batch_norm(graph, x, parameter(1), parameter(2), epsilon(node));
  const auto blend = [&](const Expr& old, const Expr& now) { return old * momentum + now * (1 - momentum); };
  return {result, map(graph, "", running.mean, current.mean, blend),
          map(graph, "", running.variance, current.variance, blend)};
}

Values layer_normalization(Node& node) {
  const std::optional<Tensor> bias = node.has_input(2) ? std::optional(widened_input(node, 2)) : std::nullopt;
  const Normalized normalized =
      layer_norm(node.graph, widened_input(node, 0), axes_from(node, -1), widened_input(node, 1), bias, epsilon(node));
  Values outputs{convert(node.graph, normalized.result, node.input(0).type)};
  for (const Tensor& statistic : {normalized.mean, normalized.inverse_deviation}) {
    outputs.push_back(exact<Value>(node.graph, convert(node.graph, statistic, stash_type(node))));
  }
  return outputs;
}

Values rms_normalization(Node& node) {
  const Tensor result = rms_norm(node.graph, widened_input(node, 0), axes_from(node, -1), node.input(1), epsilon(node));
  return {{result, node.value(1).type}};
}

Values instance_normalization(Node& node) {
  const Tensor& x = node.input(0);
  return {group_norm(node.graph, x, x.shape[resolve_axis(1, x.rank())], node.input(1), node.input(2), epsilon(node))};
}

Values group_normalization(Node& node) {
  const Tensor x = widened_input(node, 0);
  const int64_t groups = node.integer("num_groups");
  const int64_t channels = x.shape[resolve_axis(1, x.rank())];
  // Until operator set 21 scale and bias had one value for each group.
  const auto per_channel = [&](int position) {
    const Tensor values = widened_input(node, position);
    if (node.opset >= 21 || values.shape != Shape{groups} || groups < 1 || channels % groups != 0) return values;
    return view(node.graph, values, {channels}, [&](const Indices& i) { return Indices{i[0] / (channels / groups)}; });
  };
  const Tensor result = group_norm(node.graph, x, groups, per_channel(1), per_channel(2), epsilon(node));
  return {convert(node.graph, result, node.input(0).type)};
}

Values mean_variance_normalization(Node& node) {
  const Tensor& x = node.input(0);
  const Axes axes = node.integers("axes", {0, 2, 3});
  const Moments statistics = moments(node.graph, x, axes.empty() ? axis_range(0, x.rank()) : axes);
  const double floor = node.opset < 29 ? 1e-9 : node.real("epsilon", 1e-9F);
  return {map_all(node.graph, "standardize " + to_string(x.shape), {x, statistics.mean, statistics.variance},
                  [&](const Elements& e) { return (e[0] - e[1]) / (unary(Op::sqrt, e[2]) + floor); })};
}

Values response_normalization(Node& node) {
  return {local_response_norm(node.graph, node.input(0), node.integer("size"), node.real("alpha", 1e-4F),
                              node.real("beta", 0.75), node.real("bias", 1))};
}

Tensor likelihood_loss(Node& node, const Tensor& scores) {
  const std::string_view name = node.choice("reduction", {"mean", "sum", "none"});
  const LossReduction reduction = name == "mean"  ? LossReduction::mean
                                  : name == "sum" ? LossReduction::sum
                                                  : LossReduction::none;
  const std::optional<int64_t> ignored =
      node.has("ignore_index") ? std::optional(node.integer("ignore_index")) : std::nullopt;
  return negative_log_likelihood(node.graph, scores, node.input(1), node.optional_input(2), ignored, reduction);
}

Values cross_entropy(Node& node) {
  const Tensor scores = log_softmax(node.graph, node.input(0), {1});
  return {likelihood_loss(node, scores), scores};
}

}  // namespace

Operators normalization_operators() {
  return {
      {"Softmax", [](Node& n) { return Values{softmax(n.graph, n.input(0), softmax_axes(n))}; }},
      {"LogSoftmax", [](Node& n) { return Values{log_softmax(n.graph, n.input(0), softmax_axes(n))}; }},
      {"Hardmax", hardmax},
      {"BatchNormalization", batch_normalization, "training outputs only from operator set 14"},
      {"LayerNormalization", layer_normalization},
      {"RMSNormalization", rms_normalization},
      {"SimplifiedLayerNormalization", rms_normalization, "no output for training"},
      {"InstanceNormalization", instance_normalization},
      {"GroupNormalization", group_normalization},
      {"MeanVarianceNormalization", mean_variance_normalization},
      {"LpNormalization",
       [](Node& n) { return Values{unit_norm(n.graph, n.input(0), n.integer("axis", -1), n.integer("p", 2))}; }},
      {"LRN", response_normalization},
      {"NegativeLogLikelihoodLoss", [](Node& n) { return Values{likelihood_loss(n, n.input(0))}; }},
      {"SoftmaxCrossEntropyLoss", cross_entropy},
  };
}

}  // namespace nt::onnx
