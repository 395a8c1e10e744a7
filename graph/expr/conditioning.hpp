// Ways of computing a stage that differ from its definition only in how floats round. They are applied when a task is
// planned, so they are no part of its key.
#pragma once

#include <vector>

#include "graph/expr/stage.hpp"

namespace nt {

/// Whether `mean` is the mean of a tensor, and `reader` subtracts it from that tensor, as a normalisation does.
bool subtracts_mean(const Expr& reader, const Stage& mean);

/// Turns sum(x) / n into p + sum(x - p) / n, where the pivot p is one of the x. The plain sum's rounding error grows
/// with the size of the values, and a normalisation then divides it by their spread, which may be zero. This one's
/// error grows with the spread, so the mean of equal values is exact.
Expr around_pivot(const Expr& mean);

/// Takes each mean that a later stage subtracts around a pivot.
void pivot_means(std::vector<Stage>& stages);

/// Where a softmax only weights a sum, as in attention, makes its float32 exponentials 0 if they would be denormal.
/// Beside weights that add up to 1 they are lost in rounding, and a CPU multiplies by them a hundred times slower.
void flush_attention_weights(std::vector<Stage>& stages);
/// The x of a node that flush_attention_weights made of exp(x); null for any other node.
Expr flushed_exponent(const Expr& node);

}  // namespace nt
