// Sizes that depend on the values in tensors. Each has a capacity, which is worked out from the graph, and gets its
// count in the course of a run.
#pragma once

#include <optional>

#include "graph/ops/operands.hpp"
#include "graph/ops/scalar.hpp"

namespace nt::ops {

/// The size that an int64 without variables gives, or 0 where that is negative. It is a plain number or a formula if
/// the value allows that. `most` is a bound that the caller knows.
Extent count_of(Graph& graph, const Expr& value, const std::optional<Extent>& most = {});
/// Whether count_of can find a bound by itself.
bool has_bound(const Graph& graph, const Expr& value);
/// As count_of, but a negative value makes the run fail.
Extent checked_count(Graph& graph, const Expr& value, const std::optional<Extent>& most = {});
/// Each element of a small tensor of integers, as an int64.
std::vector<Expr> integer_elements(const Graph& graph, const Tensor& list);
/// Makes a run fail unless a boolean without variables is true.
void check_value(Graph& graph, const std::string& label, const Expr& holds);

/// The room for something that nothing bounds: --max-count, or else an InputError that asks for it. `causes` is what
/// the size depends on.
int64_t given_capacity(const Graph& graph, std::string_view what, const Needs& causes);

/// The type and the length of a routine's output.
struct Vector {
  DType type;
  Extent length;
};

/// Calls a routine on the inputs, which are flattened for it. On constants, that happens at once.
std::vector<Tensor> call_routine(Graph& graph, Routine routine, const Shape& arguments,
                                 const std::vector<Tensor>& inputs, const std::vector<Vector>& outputs);

}  // namespace nt::ops
