#include <fmt/core.h>

#include "compile/compile.hpp"
#include "graph/base/error.hpp"

namespace nt {
namespace {

/// The trial in which exactly this code gave wrong results, or null. Ranking can still favour its schedule, if that is
/// the default or was right with other scalar parameters.
const PackedTrial* wrong_result(const std::string& key, const std::string& fingerprint, const Log* log,
                                const Setting& wanted) {
  if (log == nullptr) return nullptr;
  for (const LoggedHistory* history : nearest_histories(*log, key, wanted)) {
    for (const PackedTrial& trial : history->trials) {
      if (trial.outcome == Outcome::wrong_result && trial.fingerprint == fingerprint) return &trial;
    }
  }
  return nullptr;
}

}  // namespace

Kernels build_kernels(const std::vector<WeightedTask>& tasks, const Target& target, const Log* log,
                      const Setting& wanted, Builder& builder) {
  Kernels kernels{target, wanted.threads};
  std::vector<std::map<Schedule, std::string>> unbuildable(tasks.size());
  const auto choose = [&](size_t i) {
    return choose_schedule(tasks[i].key, ScheduleSpace(tasks[i].task, target), log, wanted, unbuildable[i]);
  };
  for (size_t i = 0; i < tasks.size(); ++i) kernels.choices.push_back(choose(i));

  for (bool complete = false; !complete;) {
    std::vector<BuildJob> jobs;
    for (size_t i = 0; i < tasks.size(); ++i) jobs.push_back({&tasks[i].task, kernels.choices[i].schedule});
    kernels.code = builder.build(jobs, target);
    complete = true;
    for (size_t i = 0; i < tasks.size(); ++i) {
      const std::string& error = kernels.code.kernels[i].error;
      const PackedTrial* wrong =
          error.empty() ? wrong_result(tasks[i].key, kernels.code.kernels[i].fingerprint, log, wanted) : nullptr;
      if (error.empty() && !wrong) continue;
      if (kernels.choices[i].fallback && wrong) {
        throw Failure(
            fmt::format("task {} ({}) has only its default schedule, which gave wrong results: {}\n"
                        "  please report this with the log; compiling without the log uses that schedule anyway",
                        i, tasks[i].task.name, *wrong->error));
      }
      if (kernels.choices[i].fallback) {
        throw Failure(
            fmt::format("cannot build task {} ({}) with its default schedule: {}", i, tasks[i].task.name, error));
      }
      unbuildable[i][jobs[i].schedule] = wrong ? "it gave wrong results" : error;
      kernels.choices[i] = choose(i);
      complete = false;
    }
  }
  return kernels;
}

Kernels build_given_kernels(const std::vector<WeightedTask>& tasks, const std::vector<Schedule>& schedules,
                            const Target& target, int threads, Builder& builder) {
  Kernels kernels{target, threads};
  std::vector<BuildJob> jobs;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const auto plan = ScheduleSpace(tasks[i].task, target).plan(schedules[i]);
    if (!std::holds_alternative<Plan>(plan)) throw Failure("a schedule does not apply to " + tasks[i].task.name);
    kernels.choices.push_back({.schedule = schedules[i], .plan = std::get<Plan>(plan), .threads = threads});
    jobs.push_back({&tasks[i].task, schedules[i]});
  }
  kernels.code = builder.build(jobs, target);
  for (size_t i = 0; i < tasks.size(); ++i) {
    const std::string& error = kernels.code.kernels[i].error;
    if (!error.empty()) throw Failure(fmt::format("cannot build task {} ({}): {}", i, tasks[i].task.name, error));
  }
  return kernels;
}

}  // namespace nt
