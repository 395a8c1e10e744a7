// Takes the means of normalisations around a pivot. That changes only how floats round, so it is done when a task is
// planned, and is no part of its key.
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

}  // namespace nt
