#include "graph/ops/elementwise.hpp"

namespace nt::ops {

Tensor map(Graph& graph, std::string label, const Tensor& x, const UnaryFunction& function) {
  return map_all(graph, std::move(label), {x}, [&](const Elements& e) { return function(e[0]); });
}

Tensor map(Graph& graph, std::string label, const Tensor& a, const Tensor& b, const BinaryFunction& function) {
  return map_all(graph, std::move(label), {a, b}, [&](const Elements& e) { return function(e[0], e[1]); });
}

Tensor map_all(Graph& graph, std::string label, const std::vector<Tensor>& operands,
               const std::function<Expr(const Elements&)>& function) {
  Shape shape;
  for (const Tensor& operand : operands) shape = broadcast_shapes(graph, shape, operand.shape);
  return graph.compute(std::move(label), shape, [&](const Indices& i) {
    Elements elements;
    for (const Tensor& operand : operands) elements.push_back(broadcast_load(graph, operand, i));
    return function(elements);
  });
}

Tensor binary(Graph& graph, Op op, const Tensor& a, const Tensor& b) {
  return map_all(graph, std::string(to_string(op)), {a, b}, [&](const Elements& e) { return nt::apply(op, e); });
}

Tensor convert(Graph& graph, const Tensor& x, DType type) {
  return x.type == type ? x : map(graph, "cast", x, [&](const Expr& value) { return cast(type, value); });
}

Tensor add_bias(Graph& graph, const Tensor& x, const Tensor& bias) {
  require_broadcasts_to(graph, bias, x.shape, "the bias");
  return graph.compute("bias", x.shape,
                       [&](const Indices& i) { return load(x, i) + load(bias, broadcast_indices(bias.shape, i)); });
}

Tensor add_channel_bias(Graph& graph, const Tensor& x, const Tensor& bias) {
  require_shape(bias, {x.shape[resolve_axis(1, x.rank())]}, "the bias");
  return graph.compute("bias", x.shape, [&](const Indices& i) { return load(x, i) + load(bias, {i[1]}); });
}

void require_broadcasts_to(Graph& graph, const Tensor& x, const Shape& shape, std::string_view role) {
  require(common_shape(graph, broadcast_shapes(graph, shape, x.shape), shape).has_value(),
          "{} has the shape {}, which does not broadcast to {}", role, to_string(x.shape), to_string(shape));
}

}  // namespace nt::ops
