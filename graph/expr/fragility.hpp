// Finds the sums in which a change of the last bits can change a later result entirely.
//
// An exact 49 / 49 has a floor of 1, and 0.99999994 a floor of 0. A sum of squares has a root, and -1e-7 has none. So a
// sum is fragile if its result can meet a step (a comparison, a rounding, a cast to an integer, the position of an
// extreme) or a singularity (a root, a logarithm or a division near zero), through element-wise operations and pooling.
// A normalisation or a weighted sum on the way ends that: past one, the change is ordinary rounding.
//
// A fragile sum may be added up in any order, but its terms must be those that the model wrote.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "graph/expr/stage.hpp"

namespace nt {

/// The ids of the stages that hold a fragile sum. Producers come before their readers. `is_constant` is asked about
/// each tensor that no stage defines.
std::set<int> find_fragile_sums(const std::vector<const Stage*>& stages,
                                const std::function<bool(const Tensor&)>& is_constant);

}  // namespace nt
