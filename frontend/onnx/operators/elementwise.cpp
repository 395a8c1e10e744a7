// Arithmetic, comparisons, logic and activations.
#include "frontend/elementwise.hpp"

#include "frontend/onnx/operators.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

Values clip(Node& node) {
  if (node.opset < 11) {
    const double low = node.real("min", std::numeric_limits<float>::lowest());
    const double high = node.real("max", std::numeric_limits<float>::max());
    return one(node, "clip", [&](const Expr& x) { return clamp(x, low, high); });
  }
  std::vector<Tensor> operands{node.input(0)};
  for (const int bound : {1, 2}) {
    if (node.has_input(bound)) operands.push_back(node.input(bound));
  }
  return {map_all(node.graph, "clip", operands, [&](const Elements& e) {
    const Expr raised = node.has_input(1) ? maximum(e[0], e[1]) : e[0];
    return node.has_input(2) ? minimum(raised, e.back()) : raised;
  })};
}

Values mean_of_inputs(Node& node) {
  const double count = node.input_count();
  return {map(node.graph, "mean", folding_node<Op::add>(node)[0].tensor, [&](const Expr& sum) { return sum / count; })};
}

Values modulo(Node& node) {
  if (node.flag("fmod")) return binary_node<Op::rem>(node);
  return two(node, "mod", [](const Expr& a, const Expr& b) {
    const Expr rest = floor_remainder(a, b);
    // Even a zero has the sign of the divisor.
    return is_float(a.type()) ? select(equal(rest, 0), sign(b) * 0.0, rest) : rest;
  });
}

UnaryFunction chosen_gelu(Node& node) {
  return node.choice("approximate", {"none", "tanh"}) == "none" ? gelu : gelu_tanh;
}

UnaryFunction chosen_swish(Node& node) {
  return [alpha = node.real("alpha", 1)](const Expr& x) { return x * sigmoid(x * alpha); };
}

Values gated(Node& node, const char* label, const UnaryFunction& gate) {
  require_shape(node.input(1), node.input(0).shape, "the gated input");
  return two(node, label, [&](const Expr& a, const Expr& b) { return gate(a) * b; });
}

Values bit_shift(Node& node) {
  require(node.has("direction"), "the attribute \"direction\" is missing");
  const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return left ? binary_node<Op::shift_left>(node) : binary_node<Op::shift_right>(node);
}

Values is_infinite(Node& node) {
  const Expr positive = integer_constant(DType::boolean, node.flag("detect_positive", true));
  const Expr negative = integer_constant(DType::boolean, node.flag("detect_negative", true));
  return one(node, "is_inf", [&](const Expr& x) {
    return either(both(positive, equal(x, infinity)), both(negative, equal(x, -infinity)));
  });
}

Values where(Node& node) {
  return {map_all(node.graph, "where", {node.input(0), node.input(1), node.input(2)},
                  [](const Elements& e) { return select(e[0], e[1], e[2]); })};
}

Values selu(Node& node) {
  const double alpha = node.real("alpha", 1.67326319F);
  const double gamma = node.real("gamma", 1.05070102F);
  return one(node, "selu", [&](const Expr& x) { return elu(x, alpha) * gamma; });
}

Values celu(Node& node) {
  const double alpha = node.real("alpha", 1);
  return one(node, "celu", [&](const Expr& x) { return select(below(x, 0), exp_minus_one(x / alpha) * alpha, x); });
}

Values shrink(Node& node) {
  const double bias = node.real("bias", 0);
  const double limit = node.real("lambd", 0.5);
  return one(node, "shrink", [&](const Expr& element) {
    const Expr x = is_float(element.type()) ? element : cast(DType::f64, element);
    return cast(element.type(),
                select(below(x, -limit), x + bias, select(above(x, limit), x - bias, constant_like(x, 0))));
  });
}

Values prelu(Node& node) {
  require_broadcasts_to(node.graph, node.input(1), node.input(0).shape, "the slope");
  return two(node, "prelu", [](const Expr& x, const Expr& slope) { return select(below(x, 0), x * slope, x); });
}

Values dropout(Node& node) {
  node.accept(node.opset < 12 ? "ratio" : "seed");
  node.optional_input(1);
  if (node.has_input(2) && node.constant_integer(2) != 0) {
    const std::vector<double> ratio = node.has_input(1) ? node.constant(1).reals() : std::vector{0.5};
    require(ratio == std::vector{0.0}, "training mode is random, and not supported\n  export the model for inference");
  }
  const Tensor& x = node.input(0);
  if (!node.wants(1)) return {x};
  const Expr kept = real_constant(node.opset < 10 ? x.type : DType::boolean, 1);
  return {x, node.graph.compute("", x.shape, [&](const Indices&) { return kept; })};
}

}  // namespace

Operators elementwise_operators() {
  const Operators own{
      {"Ceil", unary_node<Op::ceil>},
      {"Floor", unary_node<Op::floor>},
      {"Round", unary_node<Op::round>},
      {"IsInf", is_infinite},
      {"Add", binary_node<Op::add>},
      {"Mod", modulo},
      {"BitShift", bit_shift},
      {"Min", folding_node<Op::min>},
      {"Max", folding_node<Op::max>},
      {"Mean", mean_of_inputs},
      {"Where", where},
      {"Clip", clip},
      {"Gelu", [](Node& n) { return one(n, "gelu", chosen_gelu(n)); }},
      {"GeGLU", [](Node& n) { return gated(n, "geglu", chosen_gelu(n)); }},
      {"LeakyRelu",
       [](Node& n) {
         return one(n, "leaky_relu", [&](const Expr& x) { return leaky_relu(x, n.real("alpha", 0.01F)); });
       }},
      {"Elu", [](Node& n) { return one(n, "elu", [&](const Expr& x) { return elu(x, n.real("alpha", 1)); }); }},
      {"ThresholdedRelu",
       [](Node& n) { return one(n, "relu", [&](const Expr& x) { return thresholded_relu(x, n.real("alpha", 1)); }); }},
      {"HardSigmoid",
       [](Node& n) {
         return one(n, "hard_sigmoid",
                    [&](const Expr& x) { return hard_sigmoid(x, n.real("alpha", 0.2F), n.real("beta", 0.5)); });
       }},
      {"HardSwish",
       [](Node& n) { return one(n, "hard_swish", [](const Expr& x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }); }},
      {"Swish", [](Node& n) { return one(n, "swish", chosen_swish(n)); }},
      {"SwiGLU", [](Node& n) { return gated(n, "swiglu", chosen_swish(n)); }},
      {"Mish", [](Node& n) { return one(n, "mish", [](const Expr& x) { return x * unary(Op::tanh, softplus(x)); }); }},
      {"Selu", selu},
      {"Celu", celu},
      {"Shrink", shrink},
      {"PRelu", prelu},
      {"Dropout", dropout, "inference only"},
      {"Identity", [](Node& n) { return Values{n.value(0)}; }},
  };
  return joined(shared_elementwise_operators<Node>(true), own);
}

}  // namespace nt::onnx
