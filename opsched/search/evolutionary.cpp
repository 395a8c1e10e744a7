// Evolutionary search: breeds from the fastest measured points, and measures those that the cost model ranks highest.
// As gains dry up, coordinate descent around the incumbent takes over.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "opsched/search/walk.hpp"

namespace nt {
namespace {

constexpr size_t parent_count = 8;
constexpr int generations = 2;
/// Rating a point costs about a hundredth of measuring it, so this keeps ranking well below measuring.
constexpr size_t children_per_trial = 12;
constexpr double crossover_chance = 0.25;
constexpr double random_pick_chance = 0.08;
/// Shares of the trials for coordinate descent, before and after the incumbent has stood for `stalled_trials`.
constexpr double early_descent_share = 0.25, late_descent_share = 0.55;
constexpr int stalled_trials = 32;

// These are logarithms of time, like the model's predictions.
/// About the model's error among good schedules. It is added as noise, so that near misses get their turn.
constexpr double prediction_noise = 0.03;
/// For each trial that has changed the same knobs of this incumbent. It spreads trials over the knobs.
constexpr double repetition_penalty = 0.025;
/// No error of the model makes up for being predicted this much slower than the incumbent.
constexpr double hopeless = 0.6;

struct Scored {
  Rated rated;
  double score = 0;  ///< The predicted logarithm of its time ÷ the incumbent's.
};

class Evolutionary final : public SearchPolicy {
 public:
  explicit Evolutionary(Exploration& exploration) : state_(exploration) {}

  void propose(size_t count, std::vector<Rated>& batch) override {
    if (batch.size() >= count) return;
    if (incumbent_.empty() || incumbent_[0].point != state_.best) centre_on_incumbent();
    std::vector<Scored> hints = scored(state_.untried({state_.hints.begin(), state_.hints.end()}));
    state_.hints.clear();
    std::vector<Scored> offspring = breed(count);
    std::vector<Scored> lines = scored(lines_);
    take(hints, batch);
    for (size_t slot = batch.size(); slot < count; ++slot) {
      if (slot + 1 == count && take_from_another_sketch(offspring, batch)) break;
      if (chance(state_.random, random_pick_chance) && !offspring.empty() &&
          state_.claim(offspring[pick(state_.random, offspring.size())].rated, batch)) {
        continue;
      }
      const bool descend = chance(state_.random, stalled_ < stalled_trials ? early_descent_share : late_descent_share);
      if (!take(descend ? lines : offspring, batch)) take(descend ? offspring : lines, batch);
    }
    std::ranges::move(hints, std::back_inserter(offspring));
    survivors_ = fittest(offspring);
  }

  void observe(const SearchPoint& /*point*/, double /*time*/) override { ++stalled_; }

 private:
  void centre_on_incumbent() {
    if (incumbent_.empty()) {
      for (int sketch = 0; sketch < state_.landscape.sketch_count(); ++sketch) {
        if (sketch == state_.best.sketch) continue;
        if (const std::optional<Rated> entry = entry_point(state_, sketch)) survivors_.push_back(entry->point);
      }
    }
    incumbent_ = state_.landscape.rate({state_.best});
    std::vector<SearchPoint> points;
    for (size_t k = 0; k < state_.best.at.size(); ++k) {
      std::ranges::move(state_.landscape.line(state_.best, static_cast<int>(k)), std::back_inserter(points));
    }
    lines_ = state_.untried(points);
    changes_.assign(state_.best.at.size(), 0);
    stalled_ = 0;
  }

  std::vector<Scored> scored(std::vector<Rated> candidates) {
    candidates.push_back(incumbent_.at(0));
    const std::vector<double> times = state_.model.predict(candidates);
    std::normal_distribution<double> noise(0, prediction_noise);
    std::vector<Scored> result;
    for (size_t i = 0; i + 1 < candidates.size(); ++i) {
      const double score = times[i] - times.back() + noise(state_.random);
      if (score < hopeless) result.push_back({std::move(candidates[i]), score});
    }
    return result;
  }

  /// The incumbent first, then the other fast ones, and the fastest of each sketch.
  std::vector<SearchPoint> measured_parents() const {
    std::vector<std::pair<double, const SearchPoint*>> ranking;
    for (const auto& [point, time] : state_.times) ranking.emplace_back(time, &point);
    std::ranges::stable_sort(ranking, {}, [](const auto& entry) { return entry.first; });
    std::vector<SearchPoint> parents{state_.best};
    std::set<int> sketches;
    for (const auto& [time, point] : ranking) {
      if (sketches.insert(point->sketch).second || parents.size() < parent_count) parents.push_back(*point);
    }
    return parents;
  }

  /// The best predicted, with the best of each sketch among them.
  static std::vector<SearchPoint> fittest(std::vector<Scored>& candidates) {
    std::ranges::stable_sort(candidates, {}, &Scored::score);
    std::vector<SearchPoint> points;
    std::set<int> sketches;
    for (const auto& [rated, score] : candidates) {
      if (sketches.insert(rated.point.sketch).second || points.size() < parent_count / 2) points.push_back(rated.point);
    }
    return points;
  }

  SearchPoint child_of(const std::vector<SearchPoint>& parents) {
    // The lesser of two draws favours the front of the list.
    const auto draw = [&]() -> const SearchPoint& {
      const int first = pick(state_.random, parents.size());
      return parents[std::min(first, pick(state_.random, parents.size()))];
    };
    SearchPoint child = draw();
    const SearchPoint& mate = draw();
    if (mate == child || mate.sketch != child.sketch || !chance(state_.random, crossover_chance)) {
      return state_.landscape.mutated(child, state_.random);
    }
    for (size_t k = 0; k < child.at.size(); ++k) {
      if (chance(state_.random, 0.5)) child.at[k] = mate.at[k];
    }
    return child;
  }

  std::vector<Scored> breed(size_t count) {
    const std::vector<SearchPoint> measured = measured_parents();
    std::vector<Scored> offspring;
    for (int generation = 0; generation < generations; ++generation) {
      std::vector<SearchPoint> parents = measured;
      const std::vector<SearchPoint> predicted = generation == 0 ? survivors_ : fittest(offspring);
      parents.insert(generation == 0 ? parents.end() : parents.begin() + 1, predicted.begin(), predicted.end());
      std::vector<SearchPoint> children = generation == 0 ? survivors_ : std::vector<SearchPoint>();
      for (size_t i = 0; i < count * children_per_trial; ++i) children.push_back(child_of(parents));
      std::ranges::move(scored(state_.untried(children)), std::back_inserter(offspring));
    }
    return offspring;
  }

  std::vector<size_t> changed_knobs(const SearchPoint& point) const {
    std::vector<size_t> knobs;
    for (size_t k = 0; point.sketch == state_.best.sketch && k < point.at.size(); ++k) {
      if (point.at[k] != state_.best.at[k]) knobs.push_back(k);
    }
    return knobs;
  }

  /// Claims the most promising candidate that is left.
  bool take(std::vector<Scored>& candidates, std::vector<Rated>& batch) {
    const auto penalised = [&](const Scored& candidate) {
      int repeats = 0;
      for (const size_t k : changed_knobs(candidate.rated.point)) repeats = std::max(repeats, changes_[k]);
      if (candidate.rated.point.sketch != state_.best.sketch) repeats = excursions_;
      return candidate.score + repetition_penalty * repeats;
    };
    std::erase_if(candidates, [&](const Scored& c) { return state_.tried_plans.contains(c.rated.signature); });
    if (candidates.empty()) return false;
    const Rated& chosen = std::ranges::min_element(candidates, {}, penalised)->rated;
    for (const size_t k : changed_knobs(chosen.point)) ++changes_[k];
    excursions_ += chosen.point.sketch != state_.best.sketch;
    return state_.claim(chosen, batch);
  }

  /// The prior is least sure between sketches, so the others get a few trials whatever it says.
  bool take_from_another_sketch(const std::vector<Scored>& offspring, std::vector<Rated>& batch) {
    if (excursions_ > 0 && !chance(state_.random, 1.0 / (1 + excursions_))) return false;
    std::vector<Scored> others;
    std::ranges::copy_if(offspring, std::back_inserter(others),
                         [&](const Scored& candidate) { return candidate.rated.point.sketch != state_.best.sketch; });
    return take(others, batch);
  }

  Exploration& state_;
  std::vector<Rated> incumbent_;        ///< One, from the first proposal on.
  std::vector<Rated> lines_;            ///< The points that differ from the incumbent in one knob.
  std::vector<int> changes_;            ///< For each knob of the incumbent, the trials that have changed it.
  std::vector<SearchPoint> survivors_;  ///< Promising, but not measured.
  int excursions_ = 0;                  ///< Trials of other sketches than the incumbent's.
  int stalled_ = 0;
};

}  // namespace

std::unique_ptr<SearchPolicy> evolutionary_policy(Exploration& exploration) {
  return std::make_unique<Evolutionary>(exploration);
}

}  // namespace nt
