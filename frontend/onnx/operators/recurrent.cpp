// RNN, GRU and LSTM.
#include "graph/ops/recurrent.hpp"

#include <algorithm>

#include "frontend/onnx/operators.hpp"
#include "frontend/onnx/operators/activations.hpp"
#include "frontend/onnx/operators/matrix.hpp"
#include "frontend/onnx/operators/quantization.hpp"
#include "graph/ops/movement.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

/// For each direction, those of its cell.
std::vector<std::vector<UnaryFunction>> read_activations(Node& node, Cell cell, int directions) {
  std::vector<std::string> defaults{"Tanh"};
  if (cell != Cell::simple) defaults = {"Sigmoid", "Tanh"};
  if (cell == Cell::lstm) defaults.emplace_back("Tanh");
  std::vector<std::string> names = node.texts("activations");
  if (names.empty()) names = joined(defaults, defaults);
  require(names.size() == directions * defaults.size() || names.size() == 2 * defaults.size(),
          "there are {} activations for {} direction(s)", names.size(), directions);
  const NextParameter alphas = in_order(node.reals("activation_alpha")),
                      betas = in_order(node.reals("activation_beta"));
  const double limit = node.real("clip", 0);
  std::vector<std::vector<UnaryFunction>> activations(directions);
  for (size_t k = 0; k < directions * defaults.size(); ++k) {
    UnaryFunction function = activation_named(names[k], alphas, betas);
    // The third, an LSTM's output function, reads the memory, which is not clipped.
    if (limit > 0 && k % defaults.size() < 2)
      function = [=](const Expr& x) { return function(clamp(x, -limit, limit)); };
    activations[k / defaults.size()].push_back(function);
  }
  return activations;
}

/// One direction's product with quantised weights, which are (direction, input, gate × hidden). Their scale is at
/// `scale`, and their zero point after it.
std::function<Tensor(const Tensor&)> quantised_weights(Node& node, int weights, int scale, int direction) {
  const auto own = [&](const Tensor& all) { return take(node.graph, all, 0, direction); };
  const Tensor values = byte_input(node, weights);
  return [&graph = node.graph, bytes = own(values), scales = own(input_scale(node, scale)),
          zeros = own(zero_point(node, scale + 1, values.type))](const Tensor& x) {
    return dynamic_product(graph, x, bytes, scales, zeros);
  };
}

Values recurrent_node(Node& node, Cell cell, bool is_quantised = false) {
  Graph& graph = node.graph;
  const std::string_view direction = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = direction == "bidirectional" ? 2 : 1;
  const bool batch_first = node.flag("layout");
  const auto swap_batch = [&](const Tensor& t) { return batch_first ? transpose(graph, t, {1, 0, 2}) : t; };
  require_rank(node.input(0), 3, "the input");
  require_rank(node.input(2), 3, "the recurrence weights");
  const Tensor x = swap_batch(node.input(0));
  const auto weights = [&](int position) {
    return is_quantised ? transpose(graph, node.input(position), {0, 2, 1}) : node.input(position);
  };
  const int64_t size = weights(2).shape[2];
  require(node.integer("hidden_size", size) == size, "hidden_size does not match the weights");
  const int64_t rows = gate_count(cell) * size;
  const auto activations = read_activations(node, cell, directions);

  std::vector<Tensor> steps;
  std::vector<Tensor> hidden;
  std::vector<Tensor> memory;
  for (int d = 0; d < directions; ++d) {
    const auto own = [&](const Tensor& t) {
      require(t.rank() > 0 && t.shape[0] == directions, "the shape {} is not for {} direction(s)", to_string(t.shape),
              directions);
      return take(graph, t, 0, d);
    };
    const auto initial = [&](int position) {
      return node.has_input(position) ? own(swap_batch(node.input(position)))
                                      : zeros(graph, x.type, {x.shape[1], size});
    };
    const Tensor both_biases = node.has_input(3) ? own(node.input(3)) : zeros(graph, x.type, {2 * rows});
    const std::vector<Tensor> biases = split(graph, both_biases, 0, {rows, rows});
    RecurrentLayer layer{cell, own(weights(1)), own(weights(2)), biases[0], biases[1], {}, activations[d]};
    layer.reverse = d == 1 || direction == "reverse";
    layer.reset_after_product = cell == Cell::gru && node.flag("linear_before_reset");
    layer.coupled_forget = cell == Cell::lstm && node.flag("input_forget");
    if (cell == Cell::lstm && node.has_input(7)) layer.peepholes = own(node.input(7));
    if (is_quantised) {
      layer.input_product = quantised_weights(node, 1, 8, d);
      layer.state_product = quantised_weights(node, 2, 10, d);
    }
    const RecurrentResult result =
        recurrent(graph, x, layer, {initial(5), cell == Cell::lstm ? initial(6) : Tensor()}, node.optional_input(4));
    steps.push_back(result.steps);
    hidden.push_back(result.last.hidden);
    memory.push_back(result.last.memory);
  }
  const Tensor all = stack(graph, steps, 1);
  Values outputs{batch_first ? transpose(graph, all, {2, 0, 1, 3}) : all, swap_batch(stack(graph, hidden, 0))};
  if (cell == Cell::lstm) outputs.emplace_back(swap_batch(stack(graph, memory, 0)));
  return outputs;
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"RNN", [](Node& n) { return recurrent_node(n, Cell::simple); }},
      {"GRU", [](Node& n) { return recurrent_node(n, Cell::gru); }},
      {"LSTM", [](Node& n) { return recurrent_node(n, Cell::lstm); }},
      {"com.microsoft.DynamicQuantizeLSTM", [](Node& n) { return recurrent_node(n, Cell::lstm, true); }},
  };
}

}  // namespace nt::onnx
