// What follows an import where sizes vary or state is kept: equal dimensions are merged, each state's ports are paired,
// and the typical sizes are chosen.
#pragma once

#include <functional>

#include "frontend/options.hpp"
#include "graph/graph.hpp"

namespace nt {

/// Imports again for as long as the model shows one more dimension to be equal to other sizes.
Graph import_with_sizes(ImportOptions options, const std::function<Graph(const ImportOptions&)>& import);

/// Sets `Graph::states`.
void pair_states(Graph& graph, const std::map<std::string, std::string>& patterns);

/// Sets `Graph::typical_sizes`: every combination of the given values, and a few values of each other dimension.
void choose_typical_sizes(Graph& graph, const std::map<std::string, std::vector<int64_t>>& given);

}  // namespace nt
