#include "graph/ops/recurrent.hpp"

#include "graph/ops/control.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"

namespace nt::ops {
namespace {

/// Adds the stages of a step. What concerns the weights alone is made once.
class Stepper {
 public:
  Stepper(Graph& graph, const RecurrentLayer& layer)
      : graph_(graph), layer_(layer), size_(layer.state_weights.shape[1]) {
    const int64_t early_gates = layer.cell == Cell::gru && !layer.reset_after_product ? 2 : gate_count(layer.cell);
    early_ = transpose(graph, slice(graph, layer.state_weights, {{0, 0, early_gates * size_}}), {1, 0});
    late_ = transpose(graph, slice(graph, layer.state_weights, {{0, early_gates * size_, INT64_MAX}}), {1, 0});
  }

  /// `driven` is the whole input, times its weights and with its bias.
  RecurrentState step(const Tensor& driven, const Index& time, const RecurrentState& state) {
    driven_ = driven;
    time_ = time;
    fed_back_ = layer_.state_product ? layer_.state_product(state.hidden) : matmul(graph_, state.hidden, early_);
    if (layer_.cell == Cell::lstm) return lstm(state);
    if (layer_.cell == Cell::gru) return gru(state.hidden);
    return {make("rnn_cell", [&](const Indices& i) { return layer_.activations[0](gate(0, i)); })};
  }

 private:
  Tensor make(const char* label, const ElementFunction& element) {
    return graph_.compute(label, {driven_.shape[1], size_}, element);
  }
  Expr input_part(int number, const Indices& i) const { return load(driven_, {time_, i[0], i[1] + number * size_}); }
  Expr state_bias(int number, const Indices& i) const { return load(layer_.state_bias, {i[1] + number * size_}); }
  Expr state_part(int number, const Indices& i) const {
    return load(fed_back_, {i[0], i[1] + number * size_}) + state_bias(number, i);
  }
  Expr gate(int number, const Indices& i) const { return input_part(number, i) + state_part(number, i); }

  RecurrentState lstm(const RecurrentState& state) {
    const auto open = [&](int number, const Tensor& memory, const Indices& i) {
      if (!layer_.peepholes) return layer_.activations[0](gate(number, i));
      return layer_.activations[0](gate(number, i) +
                                   load(*layer_.peepholes, {i[1] + number * size_}) * load(memory, i));
    };
    const Tensor memory = make("lstm_memory", [&](const Indices& i) {
      const Expr input = open(0, state.memory, i);
      const Expr kept = layer_.coupled_forget ? 1 - input : open(2, state.memory, i);
      return kept * load(state.memory, i) + input * layer_.activations[1](gate(3, i));
    });
    const auto output = [&](const Indices& i) { return open(1, memory, i) * layer_.activations[2](load(memory, i)); };
    return {make("lstm_output", output), memory};
  }

  RecurrentState gru(const Tensor& hidden) {
    const auto reset = [&](const Indices& i) { return layer_.activations[0](gate(1, i)); };
    Tensor product;
    if (!layer_.reset_after_product) {
      product = matmul(graph_, make("gru_reset", [&](const Indices& i) { return reset(i) * load(hidden, i); }), late_);
    }
    return {make("gru_cell", [&](const Indices& i) {
      const Expr recalled =
          layer_.reset_after_product ? reset(i) * state_part(2, i) : load(product, i) + state_bias(2, i);
      const Expr update = layer_.activations[0](gate(0, i));
      return (1 - update) * layer_.activations[1](input_part(2, i) + recalled) + update * load(hidden, i);
    })};
  }

  Graph& graph_;
  const RecurrentLayer& layer_;
  int64_t size_;
  Tensor early_;  ///< The transposed weights of the gates that multiply the state itself, and of the one that may not.
  Tensor late_;
  Tensor driven_;
  Index time_;
  Tensor fed_back_;
};

void check(Graph& graph, const Tensor& x, const RecurrentLayer& layer, const RecurrentState& state) {
  require_rank(x, 3, "the input");
  require_rank(layer.state_weights, 2, "the recurrence weights");
  const int64_t size = layer.state_weights.shape[1];
  const int64_t rows = gate_count(layer.cell) * size;
  require_shape(layer.input_weights, {rows, x.shape[2]}, "a direction's input weights");
  require_shape(layer.state_weights, {rows, size}, "a direction's recurrence weights");
  require_shape(layer.input_bias, {rows}, "a direction's input bias");
  require_shape(layer.state_bias, {rows}, "a direction's recurrence bias");
  require_shape(graph, state.hidden, {x.shape[1], size}, "a direction's initial state");
  if (layer.cell == Cell::lstm) require_shape(graph, state.memory, state.hidden.shape, "a direction's initial memory");
  if (layer.peepholes) require_shape(*layer.peepholes, {3 * size}, "a direction's peepholes");
}

}  // namespace

RecurrentResult recurrent(Graph& graph, const Tensor& x, const RecurrentLayer& layer, RecurrentState state,
                          const std::optional<Tensor>& lengths) {
  check(graph, x, layer, state);
  if (lengths) require_shape(graph, *lengths, {x.shape[1]}, "the sequence lengths");
  const Extent duration = x.shape[0];
  const Tensor product = layer.input_product ? layer.input_product(x) : linear(graph, x, layer.input_weights);
  const Tensor driven = add_bias(graph, product, layer.input_bias);
  const Tensor silence = zeros(graph, x.type, {x.shape[1], state.hidden.shape[1]});
  if (duration == 0) return {zeros(graph, x.type, joined({0}, silence.shape)), {silence, silence}};
  const auto length = [&](const Index& entry) {
    return index_value(lengths ? lookup(cast(DType::i64, load(*lengths, {entry})), duration + 1) : Index(duration));
  };
  // An entry takes the running value while `time` is within its length.
  const auto while_within = [&](const Index& time, const Tensor& running, const Tensor& over) {
    return graph.compute("", running.shape, [&](const Indices& i) {
      return select(less(index_value(time), length(i[0])), load(running, i), load(over, i));
    });
  };
  Stepper stepper(graph, layer);
  const auto step = [&](const Extent& trip, const std::vector<Tensor>& carried) {
    const Index time = layer.reverse ? duration - 1 - trip : trip;
    const RecurrentState next = stepper.step(driven, time, {carried.front(), carried.back()});
    Trip result{part(std::vector{next.hidden, next.memory}, 0, std::ssize(carried)), {next.hidden}};
    if (!lengths) return result;
    for (size_t k = 0; k < carried.size(); ++k) result.carried[k] = while_within(time, result.carried[k], carried[k]);
    result.scanned[0] = while_within(time, next.hidden, silence);
    return result;
  };
  std::vector<Tensor> first{state.hidden};
  if (layer.cell == Cell::lstm) first.push_back(state.memory);
  for (Tensor& each : first) {
    if (each.shape != silence.shape) each = view(graph, each, silence.shape, [](const Indices& i) { return i; });
  }
  Trip all = duration == 1 ? step(0, first) : run_loop(graph, {.trips = duration, .carried = first}, step);
  Tensor steps = duration == 1 ? unsqueeze(graph, all.scanned[0], {0}) : all.scanned[0];
  if (layer.reverse) {
    steps = view(graph, steps, steps.shape, [&](const Indices& i) { return with(i, 0, Index(duration - 1) - i[0]); });
  }
  for (Tensor& last : all.carried) {
    if (lengths || duration.least() == 0) last = while_within(0, last, silence);
  }
  return {steps, {all.carried.front(), all.carried.back()}};
}

}  // namespace nt::ops
