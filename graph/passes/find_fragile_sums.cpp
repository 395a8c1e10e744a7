#include "graph/expr/fragility.hpp"
#include "graph/passes/passes.hpp"

namespace nt {

std::set<int> fragile_sums(const Dataflow& flow) {
  std::vector<const Stage*> stages;
  for (const int id : flow.order) stages.push_back(&flow.stages.at(id));
  return find_fragile_sums(stages, [&](const Tensor& tensor) { return flow.graph.is_constant(tensor); });
}

void find_fragile_sums(Dataflow& flow) {
  for (const int id : fragile_sums(flow)) flow.stages.at(id).is_fragile = true;
}

}  // namespace nt
