#include "frontend/tensorflow/layer_norm.hpp"

#include "graph/expr/rewrite.hpp"
#include "graph/ops/normalization.hpp"

namespace nt::tensorflow {

std::optional<Tensor> as_layer_norm(Graph& graph, const Tensor& a, const Tensor& b) {
  bool matches = true;
  // The tensors that a stage reads, if an operator with this label made it. Labels are the importer's own.
  const auto operands = [&](int id, std::string_view label, size_t count) {
    matches = matches && graph.stage(id) != nullptr && graph.label(id).substr(0, graph.label(id).find(' ')) == label;
    const std::vector<int> ids = matches ? loaded_tensors(graph.stage(id)->body) : std::vector<int>();
    matches = matches && ids.size() == count;
    return matches ? ids : std::vector<int>(count);
  };
  const std::vector<int> scaled = operands(a.id, "mul", 2), shifted = operands(b.id, "add", 2);
  const std::vector<int> shift = operands(shifted[0], "mul", 2), factor = operands(scaled[1], "mul", 2);
  const int mean = operands(shift[0], "neg", 1)[0], widened = operands(factor[0], "rsqrt", 1)[0];
  const int variance = operands(widened, "add", 1)[0], squares = operands(variance, "mean", 1)[0];
  const bool agrees = shift[1] == scaled[1] && operands(mean, "mean", 1)[0] == scaled[0] &&
                      operands(squares, "square", 2) == std::vector{scaled[0], mean};
  if (!matches || !agrees) return std::nullopt;

  const Tensor x = graph.tensor(scaled[0]), scale = graph.tensor(factor[1]), bias = graph.tensor(shifted[1]);
  const Shape kept = graph.tensor(mean).shape;
  const Expr epsilon = graph.stage(widened)->body->args[1];
  if (epsilon->op != Op::constant || graph.tensor(variance).shape != kept || a.shape != x.shape ||
      b.shape.size() > x.shape.size() || ops::broadcast_shapes(graph, a.shape, b.shape) != x.shape) {
    return std::nullopt;
  }
  ops::Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (kept[axis] != x.shape[axis]) axes.push_back(axis);
  }
  return ops::layer_norm(graph, x, axes, scale, bias, epsilon->real).result;
}

}  // namespace nt::tensorflow
