#include "opsched/sketch/space.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>

#include "graph/base/error.hpp"
#include "graph/expr/pivot.hpp"
#include "opsched/plan/cost.hpp"
#include "opsched/sketch/gpu/sketches.hpp"

namespace nt {
namespace {

/// Knobs interact, so descent goes round them again; a further round seldom finds anything.
constexpr int descent_rounds = 2;

Knobs with_guess(Knobs knobs, const SketchSpace& space, const Knobs& guess) {
  for (const Knob& knob : space.knobs) {
    const int64_t wanted = guess.value_or(knob.name, knobs.value_or(knob.name, knob.values[0]));
    knobs[knob.name] = std::ranges::min(knob.values, {}, [&](int64_t value) { return std::abs(value - wanted); });
  }
  return knobs;
}

struct Rated {
  double cycles = std::numeric_limits<double>::infinity();
  Knobs knobs;
};

/// Coordinate descent on the analytic cost, with the sketch's guesses as further moves.
Rated descend(const Sketch& sketch, const SketchSpace& space, const Target& target, int threads) {
  std::map<Knobs, double> rated;
  const auto consider = [&](Rated& best, const Knobs& knobs) {
    const auto [entry, added] = rated.emplace(knobs, Rated().cycles);
    if (added) {
      const std::variant<Plan, Refusal> plan = sketch.plan(knobs);
      if (plan.index() == 0) entry->second = estimate_cost(std::get<Plan>(plan), target, threads).cycles;
    }
    if (entry->second < best.cycles) best = {entry->second, knobs};
  };
  Rated best{.knobs = with_guess({}, space, {})};  // Every guess may be refused.
  const std::vector<Knobs> guesses = sketch.guesses();
  for (int round = 0; round < descent_rounds; ++round) {
    for (const Knobs& guess : guesses) consider(best, with_guess(best.knobs, space, guess));
    for (const Knob& knob : space.knobs) {
      Knobs knobs = best.knobs;
      for (const int64_t value : knob.values) {
        knobs[knob.name] = value;
        consider(best, knobs);
      }
    }
  }
  return best;
}

}  // namespace

ScheduleSpace::ScheduleSpace(const Task& definition, const Target& target) : target_(target) {
  Task task = definition;
  pivot_means(task.stages);
  if (target.is_gpu()) {
    sketches_ = gpu_sketches(task, target.gpu);
    for (const std::shared_ptr<const Sketch>& sketch : sketches_) spaces_.push_back(sketch->space());
    return;
  }
  for (const auto match : {chain_sketch, contraction_sketch, winograd_sketch, row_sketch, generic_sketch}) {
    // A more general sketch would only dilute the search of a task that is tiled.
    const std::string first = spaces_.empty() ? "" : spaces_[0].sketch;
    if (first == "chain" || (first == "contraction" && match == generic_sketch)) break;
    if (std::shared_ptr<const Sketch> sketch = match(task, target)) {
      spaces_.push_back(sketch->space());
      sketches_.push_back(std::move(sketch));
    }
  }
}

Schedule ScheduleSpace::default_schedule(int threads) const {
  Schedule best;
  double fewest_cycles = Rated().cycles;
  for (size_t i = 0; i < sketches_.size(); ++i) {
    Rated found = descend(*sketches_[i], spaces_[i], target_, threads);
    if (found.cycles >= fewest_cycles) continue;
    fewest_cycles = found.cycles;
    best = {spaces_[i].sketch, spaces_[i].version, std::move(found.knobs)};
  }
  ensure(!best.sketch.empty(), "no sketch has a legal default");
  return best;
}

std::variant<Plan, Refusal> ScheduleSpace::plan(const Schedule& schedule) const {
  const auto space = std::ranges::find(spaces_, schedule.sketch, &SketchSpace::sketch);
  if (space == spaces_.end()) return Refusal{fmt::format("the sketch \"{}\" does not match the task", schedule.sketch)};
  if (space->version != schedule.version) {
    return Refusal{
        fmt::format("the sketch {} is at version {}, not {}", space->sketch, space->version, schedule.version)};
  }
  for (const Knob& knob : space->knobs) {
    const int64_t* given = schedule.knobs.find(knob.name);
    if (!given) return Refusal{fmt::format("the knob {} has no value", knob.name)};
    if (!std::ranges::binary_search(knob.values, *given)) {
      return Refusal{fmt::format("the knob {} cannot be {} for this task and target", knob.name, *given)};
    }
  }
  for (const auto& [name, value] : schedule.knobs) {
    if (std::ranges::count(space->knobs, name, &Knob::name) == 0) return Refusal{"the knob " + name + " is unknown"};
  }
  return sketches_[space - spaces_.begin()]->plan(schedule.knobs);
}

}  // namespace nt
