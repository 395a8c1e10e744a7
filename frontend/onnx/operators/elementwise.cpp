// Arithmetic, comparisons, logic and activations.
#include "graph/ops/elementwise.hpp"

#include "frontend/onnx/operators.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

Values one(Node& node, const char* label, const UnaryFunction& function) {
  return {map(node.graph, label, node.input(0), function)};
}

Values two(Node& node, const char* label, const BinaryFunction& function) {
  return {map(node.graph, label, node.input(0), node.input(1), function)};
}

template <Op op>
Values unary_node(Node& node) {
  return {map(node.graph, std::string(to_string(op)), node.input(0), [](const Expr& x) { return unary(op, x); })};
}

template <Op op>
Values binary_node(Node& node) {
  return {binary(node.graph, op, node.input(0), node.input(1))};
}

Tensor fold_inputs(Node& node, Op op) {
  Tensor result = node.input(0);
  for (int i = 1; i < node.input_count(); ++i) result = binary(node.graph, op, result, node.input(i));
  return result;
}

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
  return {map(node.graph, "mean", fold_inputs(node, Op::add), [&](const Expr& sum) { return sum / count; })};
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
  require_broadcasts_to(node.input(1), node.input(0).shape, "the slope");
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
  return {
      {"Abs", unary_node<Op::abs>},
      {"Neg", unary_node<Op::neg>},
      {"Ceil", unary_node<Op::ceil>},
      {"Floor", unary_node<Op::floor>},
      {"Round", unary_node<Op::round>},
      {"Sqrt", unary_node<Op::sqrt>},
      {"Exp", unary_node<Op::exp>},
      {"Log", unary_node<Op::log>},
      {"Erf", unary_node<Op::erf>},
      {"Tanh", unary_node<Op::tanh>},
      {"Sin", unary_node<Op::sin>},
      {"Cos", unary_node<Op::cos>},
      {"Atan", unary_node<Op::atan>},
      {"Not", unary_node<Op::bit_not>},
      {"BitwiseNot", unary_node<Op::bit_not>},
      {"Expm1", [](Node& n) { return one(n, "expm1", exp_minus_one); }},
      {"Log1p", [](Node& n) { return one(n, "log1p", log_one_plus); }},
      {"Tan", [](Node& n) { return one(n, "tan", tangent); }},
      {"Asin", [](Node& n) { return one(n, "asin", arcsine); }},
      {"Acos", [](Node& n) { return one(n, "acos", arccosine); }},
      {"Sinh", [](Node& n) { return one(n, "sinh", hyperbolic_sine); }},
      {"Cosh", [](Node& n) { return one(n, "cosh", hyperbolic_cosine); }},
      {"Asinh", [](Node& n) { return one(n, "asinh", hyperbolic_arcsine); }},
      {"Acosh", [](Node& n) { return one(n, "acosh", hyperbolic_arccosine); }},
      {"Atanh", [](Node& n) { return one(n, "atanh", hyperbolic_arctangent); }},
      {"Sign", [](Node& n) { return one(n, "sign", sign); }},
      {"Reciprocal", [](Node& n) { return one(n, "reciprocal", [](const Expr& x) { return 1 / x; }); }},
      {"IsNaN", [](Node& n) { return one(n, "is_nan", is_nan); }},
      {"IsInf", is_infinite},
      {"Add", binary_node<Op::add>},
      {"Sub", binary_node<Op::sub>},
      {"Mul", binary_node<Op::mul>},
      {"Div", binary_node<Op::div>},
      {"Mod", modulo},
      {"Pow", [](Node& n) { return two(n, "pow", power); }},
      {"And", binary_node<Op::bit_and>},
      {"Or", binary_node<Op::bit_or>},
      {"Xor", binary_node<Op::bit_xor>},
      {"BitwiseAnd", binary_node<Op::bit_and>},
      {"BitwiseOr", binary_node<Op::bit_or>},
      {"BitwiseXor", binary_node<Op::bit_xor>},
      {"BitShift", bit_shift},
      {"Equal", binary_node<Op::eq>},
      {"Less", binary_node<Op::lt>},
      {"LessOrEqual", binary_node<Op::le>},
      {"Greater", [](Node& n) { return Values{binary(n.graph, Op::lt, n.input(1), n.input(0))}; }},
      {"GreaterOrEqual", [](Node& n) { return Values{binary(n.graph, Op::le, n.input(1), n.input(0))}; }},
      {"Sum", [](Node& n) { return Values{fold_inputs(n, Op::add)}; }},
      {"Min", [](Node& n) { return Values{fold_inputs(n, Op::min)}; }},
      {"Max", [](Node& n) { return Values{fold_inputs(n, Op::max)}; }},
      {"Mean", mean_of_inputs},
      {"Where", where},
      {"Clip", clip},
      {"Relu", [](Node& n) { return one(n, "relu", relu); }},
      {"Sigmoid", [](Node& n) { return one(n, "sigmoid", sigmoid); }},
      {"Softplus", [](Node& n) { return one(n, "softplus", softplus); }},
      {"Softsign", [](Node& n) { return one(n, "softsign", softsign); }},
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
}

}  // namespace nt::onnx
