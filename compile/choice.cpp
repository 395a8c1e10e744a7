#include "compile/choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "graph/base/cause.hpp"
#include "graph/base/error.hpp"
#include "opsched/log/ranking.hpp"

namespace nt {
namespace {

using Histories = std::vector<const LoggedHistory*>;

std::string_view phrase(Outcome outcome) {
  switch (outcome) {
    case Outcome::ok: return "passed, but not reliably";
    case Outcome::build_error: return "did not build";
    case Outcome::build_timeout: return "timed out building";
    case Outcome::run_error: return "did not run";
    case Outcome::crash: return "crashed";
    case Outcome::run_timeout: return "timed out";
    case Outcome::wrong_result: return "gave wrong results";
  }
  return {};
}

std::string failure_summary(const Histories& histories) {
  std::map<Outcome, int64_t> counts;
  int64_t total = 0;
  for (const LoggedHistory* history : histories) {
    for (const PackedTrial& trial : history->trials) ++counts[trial.outcome];
    total += std::ssize(history->trials);
  }
  std::vector<std::pair<Outcome, int64_t>> commonest(counts.begin(), counts.end());
  std::ranges::stable_sort(commonest, std::greater{}, &std::pair<Outcome, int64_t>::second);
  if (total == 1) return fmt::format("its one trial failed (it {})", phrase(commonest[0].first));
  std::vector<std::string> causes;
  for (const auto& [outcome, count] : commonest) causes.push_back(fmt::format("{} {}", count, phrase(outcome)));
  return fmt::format("all {} trials failed ({})", total, fmt::join(causes, ", "));
}

std::string other_targets(const Log& log, const std::string& key, const Setting& wanted) {
  const auto logged = log.tasks.find(key);
  if (logged == log.tasks.end()) return {};
  std::set<std::string> names;
  for (const auto& [setting, history] : logged->second.histories) {
    if (history.trials.empty()) continue;
    names.insert(setting.target + (setting.precision == wanted.precision ? "" : " in " + setting.precision));
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

std::string_view to_string(Fallback reason) {
  constexpr EnumTable names{std::to_array<Named<Fallback>>({{Fallback::no_log, "no-log"},
                                                            {Fallback::not_in_log, "not-in-log"},
                                                            {Fallback::other_target, "other-target"},
                                                            {Fallback::all_trials_failed, "all-trials-failed"},
                                                            {Fallback::invalid_schedule, "invalid-schedule"}})};
  return names[reason].name;
}

bool concerns(const ChoiceRecord& choice, const std::vector<WeightedTask>& tasks) {
  return std::ranges::all_of(
      choice.replaces, [&](const std::string& key) { return std::ranges::count(tasks, key, &WeightedTask::key) > 0; });
}

std::optional<int> only_thread_count(const Log& log, const std::vector<WeightedTask>& tasks,
                                     const std::string& target) {
  std::set<int> counts;
  for (const WeightedTask& task : tasks) {
    for (const LoggedHistory* history : nearest_histories(log, task.key, {target}))
      counts.insert(history->setting.threads);
  }
  for (const ChoiceRecord& choice : log.choices) {
    if (choice.setting.target == target && concerns(choice, tasks)) counts.insert(choice.setting.threads);
  }
  return counts.size() == 1 ? std::optional(*counts.begin()) : std::nullopt;
}

Histories nearest_histories(const Log& log, const std::string& key, const Setting& wanted) {
  Histories found;
  const auto logged = log.tasks.find(key);
  if (logged == log.tasks.end()) return found;
  for (const auto& [setting, history] : logged->second.histories) {
    if (setting.target == wanted.target && setting.precision == wanted.precision && !history.trials.empty())
      found.push_back(&history);
  }
  std::ranges::stable_sort(found, {}, [&](const LoggedHistory* history) {
    return std::tuple(std::abs(history->setting.threads - wanted.threads), history->setting.device != wanted.device,
                      -std::ssize(history->trials));
  });
  return found;
}

Choice choose_schedule(const std::string& key, const ScheduleSpace& space, const Log* log, const Setting& wanted,
                       const std::map<Schedule, std::string>& unbuildable) {
  const auto fall_back = [&](Fallback reason, std::string explanation) {
    const Schedule schedule = space.default_schedule(wanted.threads);
    std::variant<Plan, Refusal> plan = space.plan(schedule);
    ensure(std::holds_alternative<Plan>(plan), "a default schedule was refused");
    return Choice{schedule, std::get<Plan>(std::move(plan)), reason, std::move(explanation), wanted.threads};
  };
  if (!log) return fall_back(Fallback::no_log, "there is no log");
  const Histories histories = nearest_histories(*log, key, wanted);
  if (histories.empty()) {
    const std::string others = other_targets(*log, key, wanted);
    return others.empty() ? fall_back(Fallback::not_in_log, "not in the log")
                          : fall_back(Fallback::other_target, "tuned only for " + others);
  }

  std::string obstacle;
  for (const LoggedHistory* history : histories) {
    for (const Standing& standing : rank_confirmed(history->decisive)) {
      // Past this point a schedule is not known to beat the default.
      if (standing.relative > 1) break;
      const Schedule& schedule = standing.trial->schedule;
      const auto failed = unbuildable.find(schedule);
      std::variant<Plan, Refusal> plan = failed == unbuildable.end() ? space.plan(schedule) : Refusal{failed->second};
      if (auto* applied = std::get_if<Plan>(&plan))
        return {schedule, std::move(*applied), {}, {}, history->setting.threads};
      if (obstacle.empty()) obstacle = std::get<Refusal>(plan).reason;
    }
  }
  if (!obstacle.empty()) {
    return fall_back(Fallback::invalid_schedule, "its logged schedules no longer apply (" + cause_of(obstacle) + ")");
  }
  for (const LoggedHistory* history : histories) {
    if (rank_schedules(history->unpacked()).empty()) continue;
    return fall_back(Fallback::not_in_log, "the log has trials, but no confirmed schedule");
  }
  return fall_back(Fallback::all_trials_failed, failure_summary(histories));
}

}  // namespace nt
