#include "opsched/search/policy.hpp"

#include "graph/base/error.hpp"

namespace nt {

std::vector<Rated> Exploration::untried(std::vector<SearchPoint> points) const {
  std::set<SearchPoint> seen;
  std::erase_if(points, [&](const SearchPoint& point) { return tried.contains(point) || !seen.insert(point).second; });
  std::vector<Rated> rated = landscape.rate(points);
  std::erase_if(rated, [&](const Rated& candidate) { return tried_plans.contains(candidate.signature); });
  return rated;
}

bool Exploration::claim(const Rated& candidate, std::vector<Rated>& batch) {
  if (!tried_plans.insert(candidate.signature).second || !tried.insert(candidate.point).second) return false;
  batch.push_back(candidate);
  return true;
}

MakePolicy find_policy(const std::string& name) {
  constexpr std::pair<std::string_view, MakePolicy> policies[] = {{"evolutionary", evolutionary_policy},
                                                                  {"annealing", annealing_policy},
                                                                  {"q-learning", q_learning_policy},
                                                                  {"random", random_policy},
                                                                  {"grid", grid_policy}};
  std::string names;
  for (const auto& [known, make] : policies) {
    if (known == name) return make;
    names += (names.empty() ? "" : ", ") + std::string(known);
  }
  throw InputError("there is no search policy \"" + name + "\"\n  --search takes: " + names);
}

}  // namespace nt
