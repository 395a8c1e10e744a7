// Random search: legal points drawn evenly from each sketch.
#include "opsched/search/policy.hpp"

namespace nt {
namespace {

constexpr int most_draws = 64;
constexpr int points_per_draw = 32;

class RandomSearch final : public SearchPolicy {
 public:
  explicit RandomSearch(Exploration& exploration) : state_(exploration) {}

  void propose(size_t count, std::vector<Rated>& batch) override {
    for (int draw = 0; draw < most_draws && batch.size() < count; ++draw) {
      std::vector<SearchPoint> points(points_per_draw);
      for (SearchPoint& point : points) {
        point = state_.landscape.random_point(pick(state_.random, state_.landscape.sketch_count()), state_.random);
      }
      for (const Rated& candidate : state_.untried(points)) {
        if (batch.size() < count) state_.claim(candidate, batch);
      }
    }
  }

 private:
  Exploration& state_;
};

}  // namespace

std::unique_ptr<SearchPolicy> random_policy(Exploration& exploration) {
  return std::make_unique<RandomSearch>(exploration);
}

}  // namespace nt
