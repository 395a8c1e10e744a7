// Operators that work element by element, with NumPy's broadcasting.
#pragma once

#include <functional>
#include <string>

#include "graph/ops/operands.hpp"
#include "graph/ops/scalar.hpp"

namespace nt::ops {

using UnaryFunction = std::function<Expr(const Expr&)>;
using BinaryFunction = std::function<Expr(const Expr&, const Expr&)>;
using Elements = std::vector<Expr>;

Tensor map(Graph& graph, std::string label, const Tensor& x, const UnaryFunction& function);
Tensor map(Graph& graph, std::string label, const Tensor& a, const Tensor& b, const BinaryFunction& function);
Tensor map_all(Graph& graph, std::string label, const std::vector<Tensor>& operands,
               const std::function<Expr(const Elements&)>& function);

/// Labelled with the operation's name.
Tensor binary(Graph& graph, Op op, const Tensor& a, const Tensor& b);
Tensor convert(Graph& graph, const Tensor& x, DType type);
/// The bias broadcasts to the shape of x.
Tensor add_bias(Graph& graph, const Tensor& x, const Tensor& bias);
/// The bias has one value for each position of axis 1.
Tensor add_channel_bias(Graph& graph, const Tensor& x, const Tensor& bias);
void require_broadcasts_to(Graph& graph, const Tensor& x, const Shape& shape, std::string_view role);

}  // namespace nt::ops
