// Q-learning: the annealing walk, with a network that learns from the knob values which direction pays.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "opsched/search/perceptron.hpp"
#include "opsched/search/walk.hpp"

namespace nt {
namespace {

constexpr double discount = 0.9;
constexpr double least_epsilon = 0.1;
/// Per step. A task seldom gets more than a few hundred trials, so exploring has to fade early.
constexpr double epsilon_decay = 0.95;
constexpr size_t replay_capacity = 512;
constexpr int replays_per_step = 32;
constexpr int steps_per_target_copy = 16;
constexpr int most_attempts = 64;
/// Of a failure, and the floor for a slow neighbour.
constexpr double worst_reward = -1;

struct Transition {
  SearchPoint from;
  int direction = 0;
  SearchPoint to;
  double reward = 0;
};

/// Of one sketch, as each has its own knobs.
struct Learner {
  Perceptron online, target;
  std::deque<Transition> replay;
  int steps = 0;
};

class QLearning final : public SearchPolicy {
 public:
  explicit QLearning(Exploration& exploration) : state_(exploration) {
    for (int sketch = 0; sketch < state_.landscape.sketch_count(); ++sketch) {
      const size_t knobs = state_.landscape.knobs(sketch).size();
      const Perceptron network(knobs, 2 * knobs, state_.random);
      learners_.push_back({network, network});
    }
  }

  void propose(size_t count, std::vector<Rated>& batch) override {
    pending_.clear();
    claim_entry_points(state_, count, batch);
    for (int attempt = 0; attempt < most_attempts && batch.size() < count; ++attempt) {
      const SearchPoint start = walk_start(state_);
      for (const int direction : preferred_directions(start)) {
        const std::optional<Rated> neighbour = untried_neighbour(state_, start, direction);
        if (!neighbour || !state_.claim(*neighbour, batch)) continue;
        pending_[neighbour->point] = {start, direction, neighbour->point};
        break;
      }
    }
  }

  void observe(const SearchPoint& point, double time) override {
    const auto pending = pending_.extract(point);
    if (!pending) return;
    Learner& learner = learners_[point.sketch];
    Transition& latest = learner.replay.emplace_back(pending.mapped());
    latest.reward = std::max(worst_reward, 1 - time / state_.time_of(latest.from));
    if (learner.replay.size() > replay_capacity) learner.replay.pop_front();
    for (int i = 0; i < replays_per_step; ++i) {
      const Transition& past = learner.replay[pick(state_.random, learner.replay.size())];
      const double future = std::ranges::max(learner.target.evaluate(encoded(past.to)));
      learner.online.learn(encoded(past.from), past.direction, past.reward + discount * future);
    }
    if (++learner.steps % steps_per_target_copy == 0) learner.target = learner.online;
  }

 private:
  /// Each knob's position, from -0.5 to 0.5.
  std::vector<double> encoded(const SearchPoint& point) const {
    std::vector<double> input;
    for (size_t k = 0; k < point.at.size(); ++k) {
      input.push_back((point.at[k] + 0.5) / std::ssize(state_.landscape.knobs(point.sketch)[k].values) - 0.5);
    }
    return input;
  }

  std::vector<int> preferred_directions(const SearchPoint& start) {
    const Learner& learner = learners_[start.sketch];
    std::vector<int> directions(direction_count(start));
    std::iota(directions.begin(), directions.end(), 0);
    std::ranges::shuffle(directions, state_.random);
    if (chance(state_.random, std::max(least_epsilon, std::pow(epsilon_decay, learner.steps)))) return directions;
    const std::vector<double> values = learner.online.evaluate(encoded(start));
    std::ranges::stable_sort(directions, std::greater{}, [&](int direction) { return values[direction]; });
    return directions;
  }

  Exploration& state_;
  std::vector<Learner> learners_;
  std::map<SearchPoint, Transition> pending_;
};

}  // namespace

std::unique_ptr<SearchPolicy> q_learning_policy(Exploration& exploration) {
  return std::make_unique<QLearning>(exploration);
}

}  // namespace nt
