#include "opsched/search/walk.hpp"

#include <algorithm>
#include <cmath>

namespace nt {
namespace {

constexpr double start_sharpness = 0.5;
constexpr int entry_samples = 48;

}  // namespace

SearchPoint walk_start(Exploration& exploration) {
  if (exploration.times.empty()) return exploration.best;
  const auto& [point, time] = *std::next(exploration.times.begin(), pick(exploration.random, exploration.times.size()));
  const double best = exploration.time_of(exploration.best);
  const double probability = std::min(1.0, std::exp(-start_sharpness * (time - best) / best));
  return chance(exploration.random, probability) ? point : exploration.best;
}

std::optional<Rated> untried_neighbour(const Exploration& exploration, SearchPoint point, int direction) {
  int& at = point.at[direction / 2];
  at += direction % 2 == 0 ? 1 : -1;
  if (at < 0 || at >= std::ssize(exploration.landscape.knobs(point.sketch)[direction / 2].values)) return std::nullopt;
  const std::vector<Rated> rated = exploration.untried({point});
  return rated.empty() ? std::nullopt : std::optional(rated[0]);
}

std::optional<Rated> entry_point(Exploration& exploration, int sketch) {
  const Landscape& landscape = exploration.landscape;
  std::vector<SearchPoint> points(entry_samples);
  for (SearchPoint& point : points) point = landscape.random_point(sketch, exploration.random);
  points[0] = landscape.moved(points[0], landscape.schedule(exploration.best).knobs);
  const std::vector<Rated> legal = landscape.rate(points);
  if (legal.empty()) return std::nullopt;
  const auto cycles = [](const Rated& rated) { return rated.cost.cycles; };
  return landscape.descend(std::ranges::min(legal, {}, cycles));
}

void claim_entry_points(Exploration& exploration, size_t count, std::vector<Rated>& batch) {
  for (int sketch = 0; sketch < exploration.landscape.sketch_count() && batch.size() < count; ++sketch) {
    const auto first = exploration.tried.lower_bound({sketch});
    if (first != exploration.tried.end() && first->sketch == sketch) continue;
    if (const std::optional<Rated> entry = entry_point(exploration, sketch)) exploration.claim(*entry, batch);
  }
}

}  // namespace nt
