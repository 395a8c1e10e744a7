// Matrix products.
#include "frontend/onnx/operators/matrix.hpp"

#include <cmath>

#include "frontend/onnx/operators.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

Tensor scaled(Graph& graph, const Tensor& x, double factor) {
  require(is_float(x.type) || factor == std::floor(factor), "integers cannot be scaled by {}", factor);
  return factor == 1 ? x : map(graph, "scale", x, [&](const Expr& v) { return v * factor; });
}

Values grouped_matmul_node(Node& node) {
  const Tensor weights = node.flag("transB") ? transpose(node.graph, node.input(1), {0, 2, 1}) : node.input(1);
  return {grouped_matmul(node.graph, node.input(0), weights, node.input(2), node.optional_input(3))};
}

}  // namespace

Tensor general_product(Node& node) {
  Tensor a = node.input(0), b = node.input(1);
  if (node.opset < 29) require_rank(a, 2, "the first factor");
  require_rank(b, 2, "the second factor");
  if (const int rank = a.rank(); node.flag("transA") && rank > 1) {
    a = transpose(node.graph, a, joined(axis_range(0, rank - 2), {rank - 1, rank - 2}));
  }
  if (node.flag("transB")) b = transpose(node.graph, b, {1, 0});
  const Tensor product = scaled(node.graph, matmul(node.graph, a, b), node.real("alpha", 1));
  const double beta = node.real("beta", 1);
  const std::optional<Tensor> bias = node.optional_input(2);
  return bias && beta != 0 ? add_bias(node.graph, product, scaled(node.graph, *bias, beta)) : product;
}

Operators matrix_operators() {
  return {
      {"MatMul", [](Node& n) { return Values{matmul(n.graph, n.input(0), n.input(1))}; }},
      {"Gemm", [](Node& n) { return Values{general_product(n)}; }},
      {"GroupedMatMul", grouped_matmul_node},
      {"Einsum", [](Node& n) { return Values{einsum(n.graph, n.text("equation"), n.inputs())}; }},
  };
}

Tensor with_optional_bias(Node& node, const Tensor& x, int position) {
  return node.has_input(position) ? add_bias(node.graph, x, node.input(position)) : x;
}

}  // namespace nt::onnx
