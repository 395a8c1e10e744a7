// Random numbers. Each is a hash of its position and of a key that changes with every draw, so any thread can compute
// any of them.
#pragma once

#include <optional>

#include "graph/ops/operands.hpp"

namespace nt::ops {

/// With a seed, every new context gives the same series of results. Without one, each gives another.
using Seed = std::optional<float>;

/// float32, from 0 to just below 1.
Tensor random_uniform(Graph& graph, const Shape& shape, const Seed& seed);
/// float32, with mean 0 and deviation 1.
Tensor random_normal(Graph& graph, const Shape& shape, const Seed& seed);
/// For each row of (batch, class) logits, `count` classes as int64.
Tensor random_classes(Graph& graph, const Tensor& logits, int64_t count, const Seed& seed);

}  // namespace nt::ops
