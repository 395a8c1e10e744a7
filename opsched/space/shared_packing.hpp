// Lets the kernels for all of a network's typical sizes read one copy of the weights.
#pragma once

#include <vector>

#include "graph/task/task.hpp"
#include "opsched/space/target.hpp"

namespace nt {

/// Among tasks that differ only in their typical sizes, finds the packing with the least estimated time over all those
/// sizes, and holds each to it. `kernels` has every key of `tasks`.
void share_packings(std::vector<WeightedTask>& kernels, std::vector<WeightedTask>& tasks, const Target& target);

}  // namespace nt
