#include "opsched/search/landscape.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <bit>

#include "graph/base/hash.hpp"

namespace nt {
namespace {

/// Gains often need two coupled knobs to move together, such as a tile's two sides.
constexpr double further_mutation_chance = 0.5;
constexpr double small_step_chance = 0.6;

uint64_t signature_of(const Plan& plan, const PlanCost& cost) {
  uint64_t hash = mix_hash(std::hash<std::string>()(to_string(plan)), std::bit_cast<uint64_t>(cost.cycles));
  for (const float feature : cost.features) hash = mix_hash(hash, std::bit_cast<uint32_t>(feature));
  return hash;
}

}  // namespace

Landscape::Landscape(const Task& task, const Target& target, int threads)
    : space_(task, target), target_(target), threads_(threads) {}

Schedule Landscape::schedule(const SearchPoint& point) const {
  const SketchSpace& sketch = space_.sketches()[point.sketch];
  Schedule result{sketch.sketch, sketch.version};
  for (size_t k = 0; k < point.at.size(); ++k) result.knobs[sketch.knobs[k].name] = sketch.knobs[k].values[point.at[k]];
  return result;
}

std::optional<SearchPoint> Landscape::locate(const Schedule& wanted) const {
  const std::optional<SearchPoint> point = nearest(wanted);
  return point && schedule(*point) == space_.completed(wanted) ? point : std::nullopt;
}

SearchPoint Landscape::moved(SearchPoint base, const Knobs& values) const {
  for (size_t k = 0; k < base.at.size(); ++k) {
    const Knob& knob = knobs(base.sketch)[k];
    const int64_t* given = values.find(knob.name);
    if (!given) continue;
    const auto distance = [&](int64_t value) {
      return std::abs(static_cast<double>(value) - static_cast<double>(*given));
    };
    base.at[k] = static_cast<int>(std::ranges::min_element(knob.values, {}, distance) - knob.values.begin());
  }
  return base;
}

std::optional<SearchPoint> Landscape::nearest(const Schedule& schedule) const {
  const auto sketch = std::ranges::find(space_.sketches(), schedule.sketch, &SketchSpace::sketch);
  if (sketch == space_.sketches().end()) return std::nullopt;
  return moved({static_cast<int>(sketch - space_.sketches().begin()), std::vector<int>(sketch->knobs.size())},
               schedule.knobs);
}

std::vector<Rated> Landscape::rate(const std::vector<SearchPoint>& points) const {
  std::vector<std::optional<Rated>> results(points.size());
  tbb::parallel_for(size_t{0}, points.size(), [&](size_t i) {
    const std::variant<Plan, Refusal> planned = space_.plan(schedule(points[i]));
    if (const auto* plan = std::get_if<Plan>(&planned)) {
      const PlanCost cost = estimate_cost(*plan, target_, threads_);
      results[i] = {points[i], cost, signature_of(*plan, cost)};
    }
  });
  std::vector<Rated> legal;
  for (std::optional<Rated>& result : results) {
    if (result) legal.push_back(std::move(*result));
  }
  return legal;
}

Rated Landscape::descend(const Rated& start) const {
  return rate({*locate(space_.descend(schedule(start.point), threads_).first)}).at(0);
}

SearchPoint Landscape::random_point(int sketch, Random& random) const {
  SearchPoint point{sketch};
  for (const Knob& knob : knobs(sketch)) point.at.push_back(pick(random, knob.values.size()));
  return point;
}

SearchPoint Landscape::mutated(SearchPoint point, Random& random) const {
  std::vector<int> movable;
  for (size_t k = 0; k < point.at.size(); ++k) {
    if (knobs(point.sketch)[k].values.size() > 1) movable.push_back(static_cast<int>(k));
  }
  std::ranges::shuffle(movable, random);
  for (const int k : movable) {
    const int count = static_cast<int>(knobs(point.sketch)[k].values.size());
    int& at = point.at[k];
    if (chance(random, small_step_chance)) {
      at += at == 0 || (at + 1 < count && chance(random, 0.5)) ? 1 : -1;
    } else {
      at = (at + 1 + pick(random, count - 1)) % count;
    }
    if (!chance(random, further_mutation_chance)) break;
  }
  return point;
}

std::vector<SearchPoint> Landscape::line(const SearchPoint& point, int knob) const {
  std::vector<SearchPoint> points;
  for (int at = 0; at < std::ssize(knobs(point.sketch)[knob].values); ++at) {
    if (at != point.at[knob]) points.emplace_back(point).at[knob] = at;
  }
  return points;
}

}  // namespace nt
