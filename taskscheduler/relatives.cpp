#include "taskscheduler/relatives.hpp"

#include <algorithm>
#include <cmath>

#include "graph/base/error.hpp"
#include "opsched/log/ranking.hpp"

namespace nt {
namespace {

/// Each lesson costs up to two trials.
constexpr size_t most_lessons = 3;
/// How far apart two equal tasks are in different settings. A doubled extent is a little further, at log 2.
constexpr double other_setting_distance = 0.5;

struct Relative {
  std::vector<double> sizes;
  const Setting* setting;
  Lesson lesson;
};

/// Logarithms of what most decides a schedule.
std::vector<double> sizes_of(const Task& task) {
  const std::vector<int64_t> shape = Resizer::typical()(task.output().shape);
  const auto outputs = static_cast<double>(element_count(shape));
  return {std::log1p(outputs), std::log1p(flop_count(task) / outputs), std::log1p(shape.empty() ? 1 : shape.back())};
}

/// Nothing if the default is the best: then the history has nothing to teach.
std::optional<Lesson> lesson_of(const History& history) {
  const std::vector<Standing> ranking = rank_confirmed(history);
  if (ranking.empty() || ranking[0].trial->incumbent.empty()) return std::nullopt;
  Lesson lesson{ranking[0].trial->schedule};
  for (const Trial& trial : history.trials) {
    if (trial.incumbent.empty()) lesson.default_schedule = trial.schedule;
  }
  return lesson;
}

std::map<std::string, std::vector<Relative>> families_of(const Log& log) {
  std::map<std::string, std::vector<Relative>> families;
  for (const auto& [key, logged] : log.tasks) {
    Task task;
    try {
      task = deserialize_task(logged.task.definition);
    } catch (const InputError&) {
      continue;  // Without a readable definition the task cannot be matched with its relatives, so it is skipped.
    }
    for (const auto& [setting, history] : logged.histories) {
      if (const auto lesson = lesson_of(history.decisive))
        families[family_key(task)].push_back({sizes_of(task), &setting, *lesson});
    }
  }
  return families;
}

}  // namespace

std::vector<std::vector<Lesson>> find_lessons(const Log& log, const std::vector<WeightedTask>& tasks,
                                              const Setting& setting) {
  std::map<std::string, std::vector<Relative>> families = families_of(log);
  std::vector<std::vector<Lesson>> lessons;
  for (const WeightedTask& task : tasks) {
    std::vector<Relative>& family = families[family_key(task.task)];
    const std::vector<double> sizes = sizes_of(task.task);
    std::ranges::stable_sort(family, {}, [&](const Relative& relative) {
      double distance = *relative.setting == setting ? 0 : other_setting_distance;
      for (size_t i = 0; i < sizes.size(); ++i) distance += std::abs(sizes[i] - relative.sizes[i]);
      return distance;
    });
    lessons.emplace_back();
    for (size_t i = 0; i < std::min(family.size(), most_lessons); ++i) lessons.back().push_back(family[i].lesson);
  }
  return lessons;
}

}  // namespace nt
