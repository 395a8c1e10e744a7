// Annealing: a random step from a measured point, which is the more likely to be chosen the faster it is.
#include <algorithm>

#include "opsched/search/walk.hpp"

namespace nt {
namespace {

constexpr int most_starts = 400;
/// A factor move keeps the size of a block, so it can cross a ridge that single steps cannot.
constexpr double factor_move_chance = 0.3;

/// The points in which one level of a split has given a prime factor to another, as from 4 × 6 to 2 × 12.
std::vector<SearchPoint> factor_moves(const Landscape& landscape, const SearchPoint& start) {
  const std::vector<Knob>& knobs = landscape.knobs(start.sketch);
  const Knobs values = landscape.schedule(start).knobs;
  std::vector<SearchPoint> points;
  for (const Knob& from : knobs) {
    for (const Knob& to : knobs) {
      if (&from == &to || from.split.empty() || from.split != to.split) continue;
      for (const int64_t prime : {2, 3, 5, 7}) {
        const int64_t given = values.at(from.name), less = given / prime, more = values.at(to.name) * prime;
        if (given % prime != 0 || !std::ranges::binary_search(from.values, less) ||
            !std::ranges::binary_search(to.values, more))
          continue;
        points.push_back(landscape.moved(start, {{from.name, less}, {to.name, more}}));
      }
    }
  }
  return points;
}

class Annealing final : public SearchPolicy {
 public:
  explicit Annealing(Exploration& exploration) : state_(exploration) {}

  void propose(size_t count, std::vector<Rated>& batch) override {
    claim_entry_points(state_, count, batch);
    for (int attempt = 0; attempt < most_starts && batch.size() < count; ++attempt) {
      const SearchPoint start = walk_start(state_);
      if (start.at.empty()) continue;
      if (chance(state_.random, factor_move_chance)) {
        const std::vector<Rated> moves = state_.untried(factor_moves(state_.landscape, start));
        if (!moves.empty()) state_.claim(moves[pick(state_.random, moves.size())], batch);
        continue;
      }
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
