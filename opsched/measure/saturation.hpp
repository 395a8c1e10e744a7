// Sizes a task's generated inputs so that its quantised values do not saturate.
//
// A sum of a thousand products of random bytes is some hundreds of thousands. Scaled by a random float, it would
// quantise to 0 or 255 nearly everywhere, and so would the result of a wrong kernel.
#pragma once

#include <vector>

#include "graph/task/task.hpp"
#include "opsched/measure/wire/values.hpp"

namespace nt {

/// Changes the recipes of the `adjustable` inputs until each value that the task quantises or clamps spreads over a
/// good part of its range, and a float that comes from a sum of bytes is moderate. Floats change by powers of two, and
/// integers by their range. A task that neither quantises nor sums bytes keeps its recipes.
void avoid_saturation(const Task& task, const std::vector<bool>& adjustable, std::vector<Recipe>& recipes);

}  // namespace nt
