// Matrix products, reductions, scans and rankings.
#include "frontend/tensorflow/operators.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/normalization.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"

namespace nt::tensorflow {
namespace {

using namespace ops;

Values product(Node& node, const char* transpose_first, const char* transpose_second) {
  const auto factor = [&](int position, const char* transposed) {
    const Tensor& x = node.input(position);
    const int row = resolve_axis(-2, x.rank());
    require(node.type("Tout", *node.value(position).type) == node.value(position).type,
            "products that change the type are not supported");
    return node.flag(transposed) ? transpose(node.graph, x, joined(axis_range(0, row), {row + 1, row})) : x;
  };
  const Tensor a = factor(0, transpose_first);
  return {matmul(node.graph, a, factor(1, transpose_second))};
}

Values einsum_node(Node& node) {
  return {einsum(node.graph, node.attribute("equation", Attribute::Kind::text).texts[0], node.inputs())};
}

/// The axes are kept and then dropped by a view, so that a global pooling is the task that it is in an ONNX model.
Values reduction(Node& node, const std::function<Tensor(const Tensor&, const Axes&)>& keeping_axes) {
  const Tensor& x = node.input(0);
  std::set<int64_t> distinct;
  for (const int64_t axis : node.constant_integers(1)) distinct.insert(resolve_axis(axis, x.rank()));
  const Axes axes(distinct.begin(), distinct.end());
  const Tensor result = keeping_axes(x, axes);
  return {node.flag("keep_dims") ? result : squeeze(node.graph, result, axes)};
}

Values reduction(Node& node, const Reduction& how) {
  return reduction(node, [&](const Tensor& x, const Axes& axes) { return reduce_axes(node.graph, x, axes, how); });
}

Values logical(Node& node, Reducer reducer, std::string_view name) {
  return reduction(node, {reducer, true, name, [](const Expr& x) { return cast(DType::u8, x); },
                          [](const Expr& x) { return cast(DType::boolean, x); }});
}

Values position_of(Node& node, Reducer reducer) {
  const Tensor positions = find_extreme(node.graph, node.input(0), node.constant_integer(1), reducer, false, false);
  return {convert(node.graph, positions, node.type("output_type", DType::i64))};
}

Values cumulative(Node& node, Reducer reducer) {
  return {
      scan(node.graph, node.input(0), node.constant_integer(1), reducer, node.flag("exclusive"), node.flag("reverse"))};
}

Values top_k_node(Node& node) {
  node.accept("sorted");  // The results are always sorted.
  const Ranking best = top_k(node.graph, node.input(0), -1, node.size(1), true);
  return {best.values, convert(node.graph, best.positions, node.type("index_type", DType::i32))};
}

}  // namespace

Operators reduction_operators() {
  return {
      {"MatMul", [](Node& n) { return product(n, "transpose_a", "transpose_b"); }},
      {"BatchMatMul BatchMatMulV2 BatchMatMulV3", [](Node& n) { return product(n, "adj_x", "adj_y"); }},
      {"Einsum", einsum_node},
      {"Sum", [](Node& n) { return reduction(n, {.name = "sum"}); }},
      {"Prod", [](Node& n) { return reduction(n, {Reducer::product, true, "product"}); }},
      {"Max", [](Node& n) { return reduction(n, {Reducer::max, true, "max"}); }},
      {"Min", [](Node& n) { return reduction(n, {Reducer::min, true, "min"}); }},
      {"Mean",
       [](Node& n) {
         return reduction(n, [&](const Tensor& x, const Axes& axes) { return mean(n.graph, x, axes, true); });
       }},
      {"All", [](Node& n) { return logical(n, Reducer::min, "all"); }},
      {"Any", [](Node& n) { return logical(n, Reducer::max, "any"); }},
      {"ArgMax", [](Node& n) { return position_of(n, Reducer::argmax); }},
      {"ArgMin", [](Node& n) { return position_of(n, Reducer::argmin); }},
      {"Cumsum", [](Node& n) { return cumulative(n, Reducer::sum); }},
      {"Cumprod", [](Node& n) { return cumulative(n, Reducer::product); }},
      {"TopKV2", top_k_node},
      {"Softmax", [](Node& n) { return Values{softmax(n.graph, n.input(0), {-1})}; }},
      {"LogSoftmax", [](Node& n) { return Values{log_softmax(n.graph, n.input(0), {-1})}; }},
  };
}

}  // namespace nt::tensorflow
