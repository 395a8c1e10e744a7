// Reductions, scans and rankings.
#include "frontend/onnx/operators.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

/// The operator sets in which the axes became an input.
constexpr int axes_input_since = 18;
constexpr int sum_axes_input_since = 13;

Axes reduced_axes(Node& node, int input_since = axes_input_since) {
  const Axes axes = node.moved_integers("axes", 1, input_since).value_or(Axes());
  const bool empty_means_none = node.opset >= input_since && node.flag("noop_with_empty_axes");
  return axes.empty() && !empty_means_none ? axis_range(0, node.input(0).rank()) : axes;
}

bool keeps_axes(Node& node) { return node.flag("keepdims", true); }

Values reduction(Node& node, Reduction how, int input_since = axes_input_since) {
  how.keep_axes = keeps_axes(node);
  return {reduce_axes(node.graph, node.input(0), reduced_axes(node, input_since), how)};
}

/// Booleans are compared as the numbers 0 and 1, where an empty set has the extreme of those two.
Values extreme(Node& node, Reducer reducer) {
  Reduction how{.reducer = reducer, .name = to_string(reducer)};
  if (node.input(0).type == DType::boolean) {
    how.before = [](const Expr& x) { return cast(DType::u8, x); };
    how.after = [](const Expr& x) { return cast(DType::boolean, x); };
  }
  return reduction(node, how);
}

UnaryFunction in_floats(Op op) {
  return [op](const Expr& x) { return cast(x.type(), unary(op, is_float(x.type()) ? x : cast(DType::f64, x))); };
}

Values log_sum_exp_node(Node& node) {
  const Tensor& x = node.input(0);
  const Tensor reals = is_float(x.type) ? x : convert(node.graph, x, DType::f64);
  return {convert(node.graph, log_sum_exp(node.graph, reals, reduced_axes(node), keeps_axes(node)), x.type)};
}

Values position_of(Node& node, Reducer reducer) {
  return {find_extreme(node.graph, node.input(0), node.integer("axis", 0), reducer, keeps_axes(node),
                       node.flag("select_last_index"))};
}

Values cumulative(Node& node, Reducer reducer) {
  return {
      scan(node.graph, node.input(0), node.constant_integer(1), reducer, node.flag("exclusive"), node.flag("reverse"))};
}

Values top_k_node(Node& node) {
  node.accept("sorted");  // The results are always sorted.
  const Tensor& x = node.input(0);
  const int axis = resolve_axis(node.integer("axis", -1), x.rank());
  const auto computed = [&] {
    return checked_count(node.graph, integer_elements(node.graph, reshape(node.graph, node.input(1), {}))[0],
                         x.shape[axis]);
  };
  const Extent k = node.opset < 10 ? Extent(node.integer("k")) : node.knows_sizes(1) ? node.size(1) : computed();
  const Ranking best = top_k(node.graph, x, axis, k, node.flag("largest", true));
  return {best.values, best.positions};
}

Expr magnitude(const Expr& x) { return unary(Op::abs, x); }

}  // namespace

Operators reduction_operators() {
  constexpr std::string_view axes = "constant axes";
  return {
      {"ReduceSum", [](Node& n) { return reduction(n, {.name = "sum"}, sum_axes_input_since); }, axes},
      {"ReduceProd", [](Node& n) { return reduction(n, {.reducer = Reducer::product, .name = "product"}); }, axes},
      {"ReduceMax", [](Node& n) { return extreme(n, Reducer::max); }, axes},
      {"ReduceMin", [](Node& n) { return extreme(n, Reducer::min); }, axes},
      {"ReduceMean", [](Node& n) { return Values{mean(n.graph, n.input(0), reduced_axes(n), keeps_axes(n))}; }, axes},
      {"ReduceL1", [](Node& n) { return reduction(n, {.name = "l1_norm", .before = magnitude}); }, axes},
      {"ReduceL2",
       [](Node& n) { return reduction(n, {.name = "l2_norm", .before = square, .after = in_floats(Op::sqrt)}); }, axes},
      {"ReduceSumSquare", [](Node& n) { return reduction(n, {.name = "sum_square", .before = square}); }, axes},
      {"ReduceLogSum", [](Node& n) { return reduction(n, {.name = "log_sum", .after = in_floats(Op::log)}); }, axes},
      {"ReduceLogSumExp", log_sum_exp_node, axes},
      {"ArgMax", [](Node& n) { return position_of(n, Reducer::argmax); }},
      {"ArgMin", [](Node& n) { return position_of(n, Reducer::argmin); }},
      {"CumSum", [](Node& n) { return cumulative(n, Reducer::sum); }, "constant axis"},
      {"CumProd", [](Node& n) { return cumulative(n, Reducer::product); }, "constant axis"},
      {"LogCumSumExp", [](Node& n) { return Values{running_log_sum_exp(n.graph, n.input(0), n.integer("axis", 0))}; }},
      {"TopK", top_k_node},
  };
}

}  // namespace nt::onnx
