// A search policy: it proposes points of one task's space, and observes what they measured.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <unordered_set>

#include "opsched/search/cost_model.hpp"

namespace nt {

/// What the search of one task has found, whichever policy drives it.
struct Exploration {
  Landscape landscape;
  const CostModel& model;
  Random random;
  SearchPoint best;                     ///< The incumbent, which at first is the default.
  std::map<SearchPoint, double> times;  ///< Of the points that ran, as shares of the default's time.
  std::deque<SearchPoint> hints;        ///< What has lately helped related tasks.
  std::set<SearchPoint> tried;
  std::unordered_set<uint64_t> tried_plans;

  double time_of(const SearchPoint& point) const { return times.contains(point) ? times.at(point) : 1; }
  /// The legal ones among the points, without those whose plan has been proposed before.
  std::vector<Rated> untried(std::vector<SearchPoint> points) const;
  /// Adds the candidate to the batch and marks it as tried, unless its plan has been proposed before.
  bool claim(const Rated& candidate, std::vector<Rated>& batch);
};

class SearchPolicy {
 public:
  virtual ~SearchPolicy() = default;
  /// Claims points until the batch has `count`. It may give up earlier, so that a call takes a bounded time.
  virtual void propose(size_t count, std::vector<Rated>& batch) = 0;
  /// `time` is a share of the default's, and infinite if the trial failed. Exploration::times has it already.
  virtual void observe(const SearchPoint& /*point*/, double /*time*/) {}
  /// Whether it knows that no point is left.
  virtual bool exhausted() const { return false; }
};

using MakePolicy = std::unique_ptr<SearchPolicy> (*)(Exploration&);

std::unique_ptr<SearchPolicy> evolutionary_policy(Exploration& exploration);
std::unique_ptr<SearchPolicy> annealing_policy(Exploration& exploration);
std::unique_ptr<SearchPolicy> q_learning_policy(Exploration& exploration);
std::unique_ptr<SearchPolicy> random_policy(Exploration& exploration);
std::unique_ptr<SearchPolicy> grid_policy(Exploration& exploration);

/// By the name that --search takes. An unknown one is an InputError.
MakePolicy find_policy(const std::string& name);

}  // namespace nt
