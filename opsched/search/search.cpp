#include "opsched/search/search.hpp"

#include <algorithm>
#include <cmath>

#include "graph/base/hash.hpp"

namespace nt {
namespace {

constexpr size_t most_hints = 12;
constexpr int flop_samples = 16;
/// What the cost model is told of a failure, as a multiple of the default's time.
constexpr double failure_time = 3;

}  // namespace

Search::Search(const WeightedTask& task, const Target& target, int threads, const Schedule& default_schedule,
               CostModel& model, const SearchOptions& options)
    : id_(std::hash<std::string>()(task.key)),
      model_(model),
      state_{Landscape(task.task, target, threads), model, Random(mix_hash(id_, options.seed))},
      learns_(options.policy == evolutionary_policy) {
  const Rated origin = rate(default_schedule).value();
  std::vector<Rated> claimed;
  state_.claim(origin, claimed);
  state_.best = origin.point;
  policy_ = options.policy(state_);
  sweep_ = grid_policy(state_);

  std::vector<SearchPoint> sample;
  for (int sketch = 0; sketch < state_.landscape.sketch_count(); ++sketch) {
    if (sketch == origin.point.sketch) continue;
    for (int i = 0; i < flop_samples; ++i) sample.push_back(state_.landscape.random_point(sketch, state_.random));
  }
  least_flops_ = origin.cost.flops;
  for (const Rated& rated : state_.landscape.rate(sample)) least_flops_ = std::min(least_flops_, rated.cost.flops);
}

std::optional<Rated> Search::rate(const Schedule& schedule) const {
  const std::optional<SearchPoint> point = state_.landscape.locate(schedule);
  const std::vector<Rated> rated = point ? state_.landscape.rate({*point}) : std::vector<Rated>();
  return rated.empty() ? std::nullopt : std::optional(rated[0]);
}

std::vector<Schedule> Search::propose(size_t count) {
  std::vector<Rated> batch;
  for (; !warm_starts_.empty() && batch.size() < count; warm_starts_.pop_front()) {
    for (const Rated& candidate : state_.untried({warm_starts_.front()})) state_.claim(candidate, batch);
  }
  if (learns_) model_.update();
  policy_->propose(count, batch);
  if (batch.empty()) sweep_->propose(count, batch);
  std::vector<Schedule> schedules;
  for (const Rated& candidate : batch) {
    schedules.push_back(state_.landscape.schedule(candidate.point));
    least_flops_ = std::min(least_flops_, candidate.cost.flops);
  }
  return schedules;
}

void Search::observe(const std::vector<Observation>& observations, double default_ms, size_t most_samples) {
  std::vector<SearchPoint> points;
  for (const auto& [schedule, time] : observations) {
    const std::optional<SearchPoint> point = state_.landscape.locate(schedule);
    if (!point) continue;
    points.push_back(*point);
    state_.tried.insert(*point);
    if (std::isfinite(time)) {
      state_.times[*point] = time;
    } else {
      state_.times.erase(*point);
    }
    policy_->observe(*point, time);
  }
  points.erase(points.begin(), points.end() - std::min(points.size(), most_samples));
  for (const Rated& rated : state_.landscape.rate(points)) {
    state_.tried_plans.insert(rated.signature);
    const double time = state_.times.contains(rated.point) ? state_.times[rated.point] : failure_time;
    if (learns_) model_.add(id_, rated.cost, time * default_ms, state_.time_of(state_.best) / time);
  }
}

void Search::set_best(const Schedule& schedule, double time) {
  state_.best = state_.landscape.locate(schedule).value();
  state_.times[state_.best] = time;
}

/// The relative's schedule itself, and this task's incumbent with just the changes that helped the relative.
std::vector<SearchPoint> Search::adapted(const Lesson& lesson) const {
  const std::optional<SearchPoint> whole = state_.landscape.nearest(lesson.best);
  if (!whole) return {};
  if (whole->sketch != state_.best.sketch || lesson.best.sketch != lesson.default_schedule.sketch) return {*whole};
  Knobs changes;
  for (const auto& [name, value] : lesson.best.knobs) {
    const int64_t* usual = lesson.default_schedule.knobs.find(name);
    if (!usual || *usual != value) changes[name] = value;
  }
  return {*whole, state_.landscape.moved(state_.best, changes)};
}

void Search::warm_start(const Lesson& lesson) { std::ranges::move(adapted(lesson), std::back_inserter(warm_starts_)); }

void Search::hint(const Lesson& lesson) {
  std::ranges::move(adapted(lesson), std::back_inserter(state_.hints));
  while (state_.hints.size() > most_hints) state_.hints.pop_front();
}

}  // namespace nt
