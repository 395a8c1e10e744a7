// Arithmetic, comparisons, logic, activations and casts.
#include "frontend/elementwise.hpp"

#include "frontend/tensorflow/layer_norm.hpp"
#include "frontend/tensorflow/operators.hpp"
#include "graph/ops/movement.hpp"

namespace nt::tensorflow {
namespace {

using namespace ops;

/// Integers are their own floor, ceiling and nearest.
template <Op op>
Values rounding_node(Node& node) {
  return is_float(node.input(0).type) ? unary_node<op>(node) : Values{node.value(0)};
}

Values add(Node& node) {
  const std::optional<Tensor> normalised = as_layer_norm(node.graph, node.input(0), node.input(1));
  return normalised ? Values{*normalised} : binary_node<Op::add>(node);
}

Values bias_add(Node& node) {
  const Tensor& x = node.input(0);
  if (node.choice("data_format", {"NHWC", "NCHW"}) == "NCHW") return {add_channel_bias(node.graph, x, node.input(1))};
  require_shape(node.input(1), {x.shape[resolve_axis(-1, x.rank())]}, "the bias");
  return {add_bias(node.graph, x, node.input(1))};
}

Expr truncated_quotient(const Expr& a, const Expr& b) {
  const Expr ratio = a / b;
  return is_float(a.type()) ? select(below(ratio, 0), unary(Op::ceil, ratio), unary(Op::floor, ratio)) : ratio;
}

Expr zero_where_zero(const Expr& b, const Expr& result) { return select(equal(b, 0), constant_like(b, 0), result); }

Values select_node(Node& node) {
  Tensor condition = node.input(0);
  // The first version lets a vector choose whole rows.
  if (const int rank = node.input(1).rank(); node.definition.op == "Select" && condition.rank() == 1 && rank > 1) {
    condition = unsqueeze(node.graph, condition, axis_range(1, rank));
  }
  return {map_all(node.graph, "where", {condition, node.input(1), node.input(2)},
                  [](const Elements& e) { return select(e[0], e[1], e[2]); })};
}

Values clip(Node& node) {
  return {map_all(node.graph, "clip", node.inputs(0, 3),
                  [](const Elements& e) { return maximum(minimum(e[0], e[2]), e[1]); })};
}

Values cast_node(Node& node) {
  require(!node.flag("Truncate"), "casts that truncate a float's bits are not supported");
  return {exact<Value>(node.graph, convert(node.graph, node.input(0), node.type("DstT")))};
}

Values selu(Node& node) {
  constexpr double alpha = 1.6732632423543772, scale = 1.0507009873554805;
  return one(node, "selu", [](const Expr& x) { return elu(x, alpha) * scale; });
}

}  // namespace

Operators elementwise_operators() {
  const Operators own{
      {"Ceil", rounding_node<Op::ceil>},
      {"Floor", rounding_node<Op::floor>},
      {"Round Rint", rounding_node<Op::round>},
      {"Erfc", [](Node& n) { return one(n, "erfc", complementary_erf); }},
      {"Rsqrt", [](Node& n) { return one(n, "rsqrt", [](const Expr& x) { return 1 / unary(Op::sqrt, x); }); }},
      {"Square", [](Node& n) { return one(n, "square", square); }},
      {"IsInf",
       [](Node& n) { return one(n, "is_inf", [](const Expr& x) { return equal(unary(Op::abs, x), infinity); }); }},
      {"IsFinite",
       [](Node& n) { return one(n, "is_finite", [](const Expr& x) { return below(unary(Op::abs, x), infinity); }); }},
      {"Add AddV2", add},
      {"BiasAdd BiasAddV1", bias_add},
      {"FloorDiv", [](Node& n) { return two(n, "div", floor_quotient); }},
      {"TruncateDiv", [](Node& n) { return two(n, "div", truncated_quotient); }},
      {"DivNoNan",
       [](Node& n) { return two(n, "div", [](const Expr& a, const Expr& b) { return zero_where_zero(b, a / b); }); }},
      {"MulNoNan",
       [](Node& n) { return two(n, "mul", [](const Expr& a, const Expr& b) { return zero_where_zero(b, a * b); }); }},
      {"Mod TruncateMod", binary_node<Op::rem>},
      {"FloorMod", [](Node& n) { return two(n, "mod", floor_remainder); }},
      {"SquaredDifference",
       [](Node& n) { return two(n, "square", [](const Expr& a, const Expr& b) { return square(a - b); }); }},
      {"Maximum", binary_node<Op::max>},
      {"Minimum", binary_node<Op::min>},
      {"NotEqual", binary_node<Op::ne>},
      {"Select SelectV2", select_node},
      {"ClipByValue", clip},
      {"Cast", cast_node},
      {"Relu6", [](Node& n) { return one(n, "clip", [](const Expr& x) { return clamp(x, 0, 6); }); }},
      {"LeakyRelu",
       [](Node& n) {
         return one(n, "leaky_relu", [&](const Expr& x) { return leaky_relu(x, n.real("alpha", 0.2F)); });
       }},
      {"Elu", [](Node& n) { return one(n, "elu", [](const Expr& x) { return elu(x, 1); }); }},
      {"Selu", selu},
  };
  return joined(shared_elementwise_operators<Node>(false), own);
}

}  // namespace nt::tensorflow
