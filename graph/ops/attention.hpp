// Attention and rotary embeddings, on (batch, head, position, feature) tensors.
#pragma once

#include <optional>

#include "graph/ops/operands.hpp"

namespace nt::ops {

/// From (batch, position, head × feature), and back.
Tensor split_heads(Graph& graph, const Tensor& x, int64_t heads);
Tensor merge_heads(Graph& graph, const Tensor& x);

struct AttentionOptions {
  std::optional<double> scale;        ///< By default 1 / √features.
  std::optional<Tensor> bias;         ///< Broadcasts to the scores.
  double softcap = 0;                 ///< If positive, the scores are squeezed into ±softcap before the bias is added.
  bool hides_rows = false;            ///< The bias may be -∞ for all of a query's keys. That query's result is zero.
  std::optional<DType> softmax_type;  ///< What the softmax takes and gives, if not the queries' type.
  std::optional<Tensor> sinks;        ///< For each head, a score that takes its share of the softmax and has no value.
};

/// The steps on the way are (batch, head, query, key).
struct Attention {
  Tensor scores;
  Tensor capped;
  Tensor biased;
  Tensor weights;
  Tensor result;
};

/// Keys and values may have fewer heads than the queries; each then serves a run of query heads.
Attention attention(Graph& graph, const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionOptions& options);

/// Rotates pairs of the first 2n features by angles that are (batch, position, n). A pair is two neighbours if
/// `interleaved`, and otherwise n apart.
Tensor rotate_pairs(Graph& graph, const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved);

}  // namespace nt::ops
