// Partitions a graph as the product does, and checks the graph that each pass leaves.
#pragma once

#include "graph/passes/partition.hpp"

namespace nt::testing {

inline Partition verified_partition(const Graph& graph) {
  Dataflow flow = make_dataflow(graph);
  flow.target.emplace();
  verify(flow);
  for (const Pass& pass : passes()) {
    run_pass(pass, flow);
    verify(flow);
  }
  return partition(graph);
}

}  // namespace nt::testing
