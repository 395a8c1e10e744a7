#include <fmt/core.h>

#include "compile/compile.hpp"
#include "graph/base/error.hpp"

namespace nt {
namespace {

/// Refuses a default schedule whose code gave wrong results in a logged trial. Any other such schedule is never chosen.
void check_not_wrong(const WeightedTask& task, size_t id, const std::string& fingerprint, const Log& log,
                     const Setting& wanted) {
  for (const LoggedHistory* history : nearest_histories(log, task.key, wanted)) {
    for (const PackedTrial& trial : history->trials) {
      if (trial.outcome != Outcome::wrong_result || trial.fingerprint != fingerprint) continue;
      throw Failure(
          fmt::format("task {} ({}) has only its default schedule, which gave wrong results: {}\n"
                      "  please report this with the log; compiling without the log uses that schedule anyway",
                      id, task.task.name, *trial.error));
    }
  }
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
      if (error.empty() && log && kernels.choices[i].fallback) {
        check_not_wrong(tasks[i], i, kernels.code.kernels[i].fingerprint, *log, wanted);
      }
      if (error.empty()) continue;
      if (kernels.choices[i].fallback) {
        throw Failure(
            fmt::format("cannot build task {} ({}) with its default schedule: {}", i, tasks[i].task.name, error));
      }
      unbuildable[i][jobs[i].schedule] = error;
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
    kernels.choices.push_back({.schedule = schedules[i],
                               .plan = std::get<Plan>(ScheduleSpace(tasks[i].task, target).plan(schedules[i])),
                               .threads = threads});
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
