// Operators whose positions come from another tensor.
#include <algorithm>

#include "frontend/onnx/operators.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/generation.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/scatter.hpp"
#include "graph/ops/selection.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

using Scatter = std::function<Tensor(const Tensor& x, const Tensor& updates, Combine)>;

/// The mean of each element and the updates that name it. Integers round down.
Tensor scatter_mean(Graph& graph, const Tensor& x, const Tensor& updates, const Scatter& scatter) {
  require(x.type != DType::boolean && updates.type == x.type, "cannot average {} with {}", to_string(x.type),
          to_string(updates.type));
  const DType wide = is_integer(x.type) && x.type != DType::u64 ? DType::i64 : x.type;
  const auto ones = [&](const Tensor& like) {
    return graph.compute("", like.shape, [&](const Indices&) { return real_constant(wide, 1); });
  };
  const Tensor sums = scatter(convert(graph, x, wide), convert(graph, updates, wide), Reducer::sum);
  return map(graph, "mean", sums, scatter(ones(x), ones(updates), Reducer::sum),
             [&](const Expr& sum, const Expr& count) {
               return cast(x.type, is_float(wide) ? sum / count : floor_quotient(sum, count));
             });
}

Values scatter_node(Node& node, const Scatter& scatter) {
  static const std::map<std::string_view, Combine> reducers{{"none", std::nullopt},
                                                            {"add", Reducer::sum},
                                                            {"mul", Reducer::product},
                                                            {"max", Reducer::max},
                                                            {"min", Reducer::min}};
  const std::string_view name = node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (name == "mean") return {scatter_mean(node.graph, node.input(0), node.input(2), scatter)};
  return {scatter(node.input(0), node.input(2), reducers.at(name))};
}

Values scatter_elements_node(Node& node) {
  return scatter_node(node, [&](const Tensor& x, const Tensor& updates, Combine combine) {
    return scatter_elements(node.graph, x, node.input(1), updates, node.integer("axis", 0), combine);
  });
}

Values scatter_nd_node(Node& node) {
  return scatter_node(node, [&](const Tensor& x, const Tensor& updates, Combine combine) {
    return scatter_nd(node.graph, x, node.input(1), updates, combine);
  });
}

Values tensor_scatter(Node& node) {
  const Tensor& cache = node.input(0);
  const Tensor starts =
      node.has_input(2) ? node.input(2) : zeros(node.graph, DType::i64, {cache.shape[resolve_axis(0, cache.rank())]});
  const bool circular = node.choice("mode", {"linear", "circular"}) == "circular";
  return {overwrite_run(node.graph, cache, starts, node.input(1), node.integer("axis", -2), circular)};
}

Values reverse_sequence(Node& node) {
  return {reverse_sequences(node.graph, node.input(0), node.input(1), node.integer("batch_axis", 1),
                            node.integer("time_axis", 0))};
}

Values one_hot_node(Node& node) {
  const Tensor& classes = node.input(0);
  const Array depth = node.constant(1);
  require(depth.size() == 1 && depth.real(0) >= 1 && depth.real(0) <= max_elements,
          "the depth must be one positive number");
  const auto count = static_cast<int64_t>(depth.real(0));
  const Tensor off = take(node.graph, reshape(node.graph, node.input(2), {2}), 0, 0);
  const Tensor on = take(node.graph, reshape(node.graph, node.input(2), {2}), 0, 1);
  return {
      {one_hot(node.graph, classes, count, node.integer("axis", -1), on, off, node.opset >= 11), node.value(2).type}};
}

/// The input, which is flattened if the node names no axis.
Tensor along_axis(Node& node) {
  const Tensor& x = node.input(0);
  return node.has("axis") ? x : reshape(node.graph, x, {size_of(x.shape)});
}

Values compress(Node& node) {
  require_rank(node.input(1), 1, "the condition");
  const Tensor kept = nonzero_positions(node.graph, node.input(1));
  return {gather(node.graph, along_axis(node), kept, node.integer("axis", 0), 0, Negative::error)};
}

Values unique_node(Node& node) {
  const Groups found = unique(node.graph, along_axis(node), node.integer("axis", 0), node.flag("sorted", true));
  return {found.values, found.firsts, found.groups, found.sizes};
}

Values suppression_node(Node& node) {
  const auto or_zero = [&](int position, DType type) {
    return node.has_input(position) ? node.input(position) : zeros(node.graph, type, {});
  };
  const Suppression how{or_zero(2, DType::i64), or_zero(3, DType::f32), node.optional_input(4),
                        node.flag("center_point_box")};
  return {suppress(node.graph, node.input(0), node.input(1), how)};
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Gather", [](Node& n) { return Values{gather(n.graph, n.input(0), n.input(1), n.integer("axis", 0))}; }},
      {"GatherElements",
       [](Node& n) { return Values{gather_elements(n.graph, n.input(0), n.input(1), n.integer("axis", 0))}; }},
      {"GatherND",
       [](Node& n) { return Values{gather_nd(n.graph, n.input(0), n.input(1), n.integer("batch_dims", 0))}; }},
      {"Scatter ScatterElements", scatter_elements_node},
      {"ScatterND", scatter_nd_node},
      {"TensorScatter", tensor_scatter},
      {"ReverseSequence", reverse_sequence},
      {"OneHot", one_hot_node, "constant depth"},
      {"NonZero", [](Node& n) { return Values{nonzero_coordinates(n.graph, n.input(0))}; }},
      {"Compress", compress},
      {"Unique", unique_node},
      {"NonMaxSuppression", suppression_node},
  };
}

}  // namespace nt::onnx
