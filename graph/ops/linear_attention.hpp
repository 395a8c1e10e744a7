// Linear attention: a recurrence over tokens whose state is one matrix for each head. It is unrolled over time.
#pragma once

#include <optional>

#include "graph/ops/operands.hpp"

namespace nt::ops {

/// All but the state are (batch, head, position, feature). A tensor with fewer heads than the state or the result has
/// serves a run of them with each.
struct LinearAttentionInputs {
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor state;                 ///< (batch, value head, key feature, value feature).
  std::optional<Tensor> decay;  ///< The logarithm of the share of the state that is kept. It may have one feature.
  std::optional<Tensor> rate;   ///< Of the delta rule, which stores what the state does not yet recall. One feature.
  double scale = 1;
};

struct LinearAttention {
  Tensor result;               ///< (batch, head, position, value feature).
  std::vector<Tensor> states;  ///< After each position.
};

LinearAttention linear_attention(Graph& graph, const LinearAttentionInputs& inputs);

}  // namespace nt::ops
