// Recurrent layers. The product of the whole input with its weights comes first, and a loop over time does the rest.
#pragma once

#include <optional>

#include "graph/ops/elementwise.hpp"

namespace nt::ops {

enum class Cell : uint8_t { simple, gru, lstm };

/// The gates lie one after another in the weights: update, reset and candidate for a GRU; input, output, forget and
/// candidate for an LSTM.
constexpr int64_t gate_count(Cell cell) { return cell == Cell::simple ? 1 : cell == Cell::gru ? 3 : 4; }

/// One direction of a layer.
struct RecurrentLayer {
  Cell cell = Cell::simple;
  Tensor input_weights;                    ///< (gate × hidden, input).
  Tensor state_weights;                    ///< (gate × hidden, hidden).
  Tensor input_bias;                       ///< (gate × hidden).
  Tensor state_bias;                       ///< (gate × hidden).
  std::optional<Tensor> peepholes;         ///< Of an LSTM's first three gates: (3 × hidden).
  std::vector<UnaryFunction> activations;  ///< Of the gates, the candidate and an LSTM's output, as the cell has them.
  bool reverse = false;
  bool reset_after_product = false;  ///< A GRU resets the state's product with the weights, and not the state.
  bool coupled_forget = false;       ///< An LSTM forgets as much as it lets in.
  /// If given, these multiply by the weights, which then only tell their shapes.
  std::function<Tensor(const Tensor&)> input_product, state_product;
};

/// Each is (batch, hidden). Only an LSTM has a memory.
struct RecurrentState {
  Tensor hidden;
  Tensor memory;
};

struct RecurrentResult {
  Tensor steps;  ///< (time, batch, hidden).
  RecurrentState last;
};

/// x is (time, batch, input). Beyond a batch entry's length its state stands still, and its outputs are zero.
/// An entry of length 0 has a last state of zero, whatever its first.
RecurrentResult recurrent(Graph& graph, const Tensor& x, const RecurrentLayer& layer, RecurrentState state,
                          const std::optional<Tensor>& lengths);

}  // namespace nt::ops
