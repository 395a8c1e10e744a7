// Operators that make a tensor from a description.
#pragma once

#include "graph/ops/operands.hpp"

namespace nt::ops {

/// start, start + step, ... up to but without the limit. Each is one number, of the result's type. For floats the count
/// is (limit - start) / step, worked out in the type `quotient`, since runtimes differ in that.
Tensor range(Graph& graph, const Array& start, const Array& limit, const Array& step, DType quotient);

/// The same, where the start or the limit is computed from sizes that vary. Nothing unless all three are whole numbers.
std::optional<Tensor> size_range(Graph& graph, const Tensor& first, const Tensor& end, const Tensor& stride);

/// Adds an axis of `depth` that is `on` at each element's class and `off` elsewhere; both are scalars. With
/// `from_end`, a negative class counts from the end.
Tensor one_hot(Graph& graph, const Tensor& classes, int64_t depth, int64_t axis, const Tensor& on, const Tensor& off,
               bool from_end);

}  // namespace nt::ops
