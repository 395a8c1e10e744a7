#include <algorithm>

#include "graph/expr/pivot.hpp"
#include "graph/passes/passes.hpp"

namespace nt {

void pivot_lone_means(Dataflow& flow) {
  std::map<int, std::set<int>> users = find_users(flow);
  for (const int id : flow.order) {
    LiveStage& mean = flow.stages.at(id);
    const auto subtracts = [&](int user) { return subtracts_mean(flow.stages.at(user).body, mean); };
    if (mean.task_output == id && std::ranges::any_of(users[id], subtracts)) mean.body = around_pivot(mean.body);
  }
}

}  // namespace nt
