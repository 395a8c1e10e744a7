// Matrix products and general contractions.
#pragma once

#include <string_view>

#include "graph/ops/operands.hpp"

namespace nt::ops {

/// As NumPy's matmul: batch axes broadcast, and a vector is a single row or column.
Tensor matmul(Graph& graph, const Tensor& a, const Tensor& b);
/// x × weightsᵀ, for weights that are (outputs, inputs).
Tensor linear(Graph& graph, const Tensor& x, const Tensor& weights);
/// As NumPy's einsum. Operands are contracted in pairs, from the left.
Tensor einsum(Graph& graph, std::string_view equation, const std::vector<Tensor>& operands);
/// Multiplies each row of x by each of the matrices that its row of `groups` picks from `weights`, and adds that
/// group's row of the bias. The result is (row, pick, column).
Tensor grouped_matmul(Graph& graph, const Tensor& x, const Tensor& weights, const Tensor& groups,
                      const std::optional<Tensor>& bias);

}  // namespace nt::ops
