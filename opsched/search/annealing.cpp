// Annealing: a random step from a measured point, which is the more likely to be chosen the faster it is.
#include "opsched/search/walk.hpp"

namespace nt {
namespace {

constexpr int most_starts = 400;

class Annealing final : public SearchPolicy {
 public:
  explicit Annealing(Exploration& exploration) : state_(exploration) {}

  void propose(size_t count, std::vector<Rated>& batch) override {
    claim_entry_points(state_, count, batch);
    for (int attempt = 0; attempt < most_starts && batch.size() < count; ++attempt) {
      const SearchPoint start = walk_start(state_);
      if (start.at.empty()) continue;
      const int direction = pick(state_.random, direction_count(start));
      if (const auto neighbour = untried_neighbour(state_, start, direction)) state_.claim(*neighbour, batch);
    }
  }

 private:
  Exploration& state_;
};

}  // namespace

std::unique_ptr<SearchPolicy> annealing_policy(Exploration& exploration) {
  return std::make_unique<Annealing>(exploration);
}

}  // namespace nt
