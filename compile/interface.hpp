// What a model file says of a network's inputs, outputs, dimensions and state.
#pragma once

#include "graph/graph.hpp"
#include "runtime/format/manifest.hpp"

namespace nt {

void describe_interface(const Graph& graph, runtime::Manifest& manifest);

}  // namespace nt
