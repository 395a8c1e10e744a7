// The reference interpreter. Floats are computed in float64, and rounded only by a cast or when a stage is stored.
#pragma once

#include <functional>
#include <vector>

#include "graph/base/array.hpp"
#include "graph/expr/stage.hpp"

namespace nt {

/// Gives the values of the tensor with this id. It is called from several threads.
using ArraySource = std::function<const Array&(int id)>;

/// Computes a whole stage of fixed sizes, on all cores. A lookup out of range is an InputError.
Array interpret(const Stage& stage, const ArraySource& source);
/// Computes the elements at these row-major positions, as a one-dimensional array.
Array interpret_at(const Stage& stage, const ArraySource& source, const std::vector<int64_t>& positions);

}  // namespace nt
