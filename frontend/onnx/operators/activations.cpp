#include "frontend/onnx/operators/activations.hpp"

#include <algorithm>
#include <cctype>
#include <memory>

namespace nt::onnx {

using namespace ops;

UnaryFunction activation_named(std::string name, const NextParameter& alpha, const NextParameter& beta) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  if (name == "relu") return relu;
  if (name == "sigmoid") return sigmoid;
  if (name == "softsign") return softsign;
  if (name == "softplus") return softplus;
  if (name == "tanh") return [](const Expr& x) { return unary(Op::tanh, x); };
  if (name == "hardswish") return [](const Expr& x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); };
  if (name == "leakyrelu") return [a = alpha(0.01F)](const Expr& x) { return leaky_relu(x, a); };
  if (name == "thresholdedrelu") return [a = alpha(1)](const Expr& x) { return thresholded_relu(x, a); };
  if (name == "elu") return [a = alpha(1)](const Expr& x) { return elu(x, a); };
  // The second parameter may come from the same list as the first, so the two are taken in this order.
  const auto with_two = [&](float first, float second, Expr (*function)(const Expr&, double, double)) {
    const double a = alpha(first);
    return [a, b = beta(second), function](const Expr& x) { return function(x, a, b); };
  };
  if (name == "affine") return with_two(1, 0, [](const Expr& x, double a, double b) { return x * a + b; });
  if (name == "scaledtanh") {
    return with_two(1, 1, [](const Expr& x, double a, double b) { return unary(Op::tanh, x * b) * a; });
  }
  if (name == "parametricsoftplus") {
    return with_two(1, 1, [](const Expr& x, double a, double b) { return softplus(x * b) * a; });
  }
  if (name == "selu") {
    return with_two(1.67326319F, 1.05070102F, [](const Expr& x, double a, double b) { return elu(x, a) * b; });
  }
  if (name == "clip") return with_two(std::numeric_limits<float>::lowest(), std::numeric_limits<float>::max(), clamp);
  require(name == "hardsigmoid", "the activation \"{}\" is not supported", name);
  return with_two(0.2F, 0.5, hard_sigmoid);
}

NextParameter in_order(std::vector<double> values) {
  return [values = std::move(values), used = std::make_shared<size_t>()](float fallback) {
    return *used < values.size() ? values[(*used)++] : fallback;
  };
}

}  // namespace nt::onnx
