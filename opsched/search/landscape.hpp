// A task's schedule space as a grid of points: how to move about in it, and what is known of a point before a build.
#pragma once

#include <optional>
#include <random>

#include "opsched/space/space.hpp"

namespace nt {

using Random = std::mt19937_64;

/// From 0 to count - 1.
inline int pick(Random& random, size_t count) { return static_cast<int>(random() % count); }
inline bool chance(Random& random, double probability) { return std::bernoulli_distribution(probability)(random); }

struct SearchPoint {
  int sketch = 0;
  std::vector<int> at;  ///< For each knob, the position of its value.

  auto operator<=>(const SearchPoint&) const = default;
};

/// A legal point.
struct Rated {
  SearchPoint point;
  PlanCost cost;
  uint64_t signature = 0;  ///< Equal for points that give the same plan.
};

class Landscape {
 public:
  Landscape(const Task& task, const Target& target, int threads);

  int sketch_count() const { return static_cast<int>(space_.sketches().size()); }
  const std::vector<Knob>& knobs(int sketch) const { return space_.sketches()[sketch].knobs; }

  Schedule schedule(const SearchPoint& point) const;
  /// Nothing if the schedule is not a point of this space.
  std::optional<SearchPoint> locate(const Schedule& schedule) const;
  /// `base`, with each knob that is named moved to its nearest value.
  SearchPoint moved(SearchPoint base, const Knobs& values) const;
  /// The closest point to a schedule of another task, target or release; nothing if its sketch does not match.
  std::optional<SearchPoint> nearest(const Schedule& schedule) const;

  /// Works in parallel, keeps the order, and leaves out the points that are refused.
  std::vector<Rated> rate(const std::vector<SearchPoint>& points) const;
  /// Coordinate descent on the analytic cost.
  Rated descend(const Rated& start) const;

  SearchPoint random_point(int sketch, Random& random) const;
  /// Changes one knob or a few, most often by a small step.
  SearchPoint mutated(SearchPoint point, Random& random) const;
  /// The other points that differ in just this knob.
  std::vector<SearchPoint> line(const SearchPoint& point, int knob) const;

 private:
  ScheduleSpace space_;
  Target target_;
  int threads_;
};

}  // namespace nt
