// Sequences and optionals. They are resolved at import, so none is left in the graph.
#pragma once

#include "frontend/onnx/node.hpp"

namespace nt::onnx {

/// There must be at least one, and no sequence among them.
std::vector<Tensor> tensors_of(const Values& values);
Value stacked(Graph& graph, const Values& values, int64_t axis);
Value scalar(Graph& graph, DType type, int64_t value);

}  // namespace nt::onnx
