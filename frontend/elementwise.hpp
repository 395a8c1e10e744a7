// The element-wise operators that mean the same in ONNX and in TensorFlow, and the means to define others.
#pragma once

#include "frontend/operator_table.hpp"

namespace nt {

/// Applies a function to each element of the node's first input, or of its first two.
template <typename Node>
typename Node::Values one(Node& node, const char* label, const ops::UnaryFunction& function) {
  return {ops::map(node.graph, label, node.input(0), function)};
}

template <typename Node>
typename Node::Values two(Node& node, const char* label, const ops::BinaryFunction& function) {
  return {ops::map(node.graph, label, node.input(0), node.input(1), function)};
}

template <Op op, typename Node>
typename Node::Values unary_node(Node& node) {
  return one(node, std::string(to_string(op)).c_str(), [](const Expr& x) { return ops::unary(op, x); });
}

template <Op op, bool swapped = false, typename Node>
typename Node::Values binary_node(Node& node) {
  return {ops::binary(node.graph, op, node.input(swapped ? 1 : 0), node.input(swapped ? 0 : 1))};
}

/// Combines any number of inputs, from left to right.
template <Op op, typename Node>
typename Node::Values folding_node(Node& node) {
  Tensor result = node.input(0);
  for (int i = 1; i < node.input_count(); ++i) result = ops::binary(node.graph, op, result, node.input(i));
  return {result};
}

/// The rows have ONNX's names, or else TensorFlow's.
template <typename Node>
std::vector<OperatorRow<Node>> shared_elementwise_operators(bool onnx) {
  using namespace ops;
  return {
      {"Abs", unary_node<Op::abs>},
      {"Neg", unary_node<Op::neg>},
      {"Sqrt", unary_node<Op::sqrt>},
      {"Exp", unary_node<Op::exp>},
      {"Log", unary_node<Op::log>},
      {"Erf", unary_node<Op::erf>},
      {"Tanh", unary_node<Op::tanh>},
      {"Sin", unary_node<Op::sin>},
      {"Cos", unary_node<Op::cos>},
      {"Atan", unary_node<Op::atan>},
      {onnx ? "Not BitwiseNot" : "LogicalNot Invert", unary_node<Op::bit_not>},
      {onnx ? "Reciprocal" : "Reciprocal Inv",
       [](Node& n) { return one(n, "reciprocal", [](const Expr& x) { return 1 / x; }); }},
      {"Log1p", [](Node& n) { return one(n, "log1p", log_one_plus); }},
      {"Expm1", [](Node& n) { return one(n, "expm1", exp_minus_one); }},
      {"Tan", [](Node& n) { return one(n, "tan", tangent); }},
      {"Asin", [](Node& n) { return one(n, "asin", arcsine); }},
      {"Acos", [](Node& n) { return one(n, "acos", arccosine); }},
      {"Sinh", [](Node& n) { return one(n, "sinh", hyperbolic_sine); }},
      {"Cosh", [](Node& n) { return one(n, "cosh", hyperbolic_cosine); }},
      {"Asinh", [](Node& n) { return one(n, "asinh", hyperbolic_arcsine); }},
      {"Acosh", [](Node& n) { return one(n, "acosh", hyperbolic_arccosine); }},
      {"Atanh", [](Node& n) { return one(n, "atanh", hyperbolic_arctangent); }},
      {"Sign", [](Node& n) { return one(n, "sign", sign); }},
      {onnx ? "IsNaN" : "IsNan", [](Node& n) { return one(n, "is_nan", is_nan); }},
      {"Sub", binary_node<Op::sub>},
      {"Mul", binary_node<Op::mul>},
      {onnx ? "Div" : "Div RealDiv", binary_node<Op::div>},
      {"Pow", [](Node& n) { return two(n, "pow", power); }},
      {onnx ? "And BitwiseAnd" : "LogicalAnd BitwiseAnd", binary_node<Op::bit_and>},
      {onnx ? "Or BitwiseOr" : "LogicalOr BitwiseOr", binary_node<Op::bit_or>},
      {onnx ? "Xor BitwiseXor" : "BitwiseXor", binary_node<Op::bit_xor>},
      {"Equal", binary_node<Op::eq>},
      {"Less", binary_node<Op::lt>},
      {onnx ? "LessOrEqual" : "LessEqual", binary_node<Op::le>},
      {"Greater", binary_node<Op::lt, true>},
      {onnx ? "GreaterOrEqual" : "GreaterEqual", binary_node<Op::le, true>},
      {"Relu", [](Node& n) { return one(n, "relu", relu); }},
      {"Sigmoid", [](Node& n) { return one(n, "sigmoid", sigmoid); }},
      {"Softplus", [](Node& n) { return one(n, "softplus", softplus); }},
      {"Softsign", [](Node& n) { return one(n, "softsign", softsign); }},
      {onnx ? "Sum" : "AddN", folding_node<Op::add>},
  };
}

}  // namespace nt
