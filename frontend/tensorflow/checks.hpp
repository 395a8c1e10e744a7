// The operators with which a model checks its own values: Assert, CheckNumerics and EnsureShape. Each throws InputError
// if it fails at import, and otherwise leaves a check in the graph where values decide it.
#pragma once

#include <optional>

#include "frontend/tensorflow/node.hpp"

namespace nt::tensorflow {

/// A boolean scalar that says whether the branch that holds a check is taken. Nothing outside such a branch.
using Guard = std::optional<Tensor>;

/// The guard of the branch that is taken where the scalar `condition` is `side`.
Guard within_branch(Graph& graph, const Guard& outer, const Tensor& condition, bool side);

void assert_true(Node& node, const Guard& guard);
void check_numerics(Node& node, const Guard& guard);
void ensure_shape(Node& node);

}  // namespace nt::tensorflow
