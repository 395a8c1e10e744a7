#include <algorithm>

#include "graph/expr/pivot.hpp"
#include "graph/passes/passes.hpp"

namespace nt {

void pivot_lone_means(Dataflow& flow, const std::vector<std::vector<int>>& groups) {
  std::map<int, std::set<int>> users = find_users(flow);
  for (const std::vector<int>& group : groups) {
    Stage& last = flow.stages.at(group.back());
    const auto subtracts = [&](int user) { return subtracts_mean(flow.stages.at(user).body, last); };
    if (std::ranges::any_of(users[group.back()], subtracts)) last.body = around_pivot(last.body);
  }
}

}  // namespace nt
