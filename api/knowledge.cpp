#include "api/knowledge.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "api/network.hpp"
#include "graph/base/error.hpp"
#include "graph/task/types.hpp"
#include "opsched/log/ranking.hpp"
#include "runtime/cpu/machine.hpp"
#include "runtime/cpu/thread_pool.hpp"

namespace nt {

void check_thread_count(int threads) {
  if (threads < 0 || threads > runtime::max_threads) {
    throw InputError(fmt::format("the thread count is {}; it must be 1 to {}", threads, runtime::max_threads));
  }
}

nettune::TaskStatus public_status(Status status) {
  switch (status) {
    case Status::untuned: return nettune::TaskStatus::untuned;
    case Status::tuning: return nettune::TaskStatus::tuning;
    case Status::converged: return nettune::TaskStatus::converged;
    case Status::exhausted: return nettune::TaskStatus::exhausted;
    case Status::failed: return nettune::TaskStatus::failed;
  }
  return {};
}

Log read_logs_for(const std::vector<WeightedTask>& tasks, const std::vector<std::string>& paths) {
  std::set<std::string> keys;
  for (const WeightedTask& task : tasks) keys.insert(task.key);
  return read_logs(paths, {.keys = keys});
}

Knowledge gather_knowledge(const nettune::Network::State& network, const nettune::CompileOptions& options,
                           Builder& builder) {
  check_thread_count(options.threads);
  Knowledge knowledge{builder.describe_target(options.target, options.precision)};
  const std::vector<WeightedTask>& tasks = network.partition(knowledge.target).tasks;
  if (!options.logs.empty()) knowledge.log = read_logs_for(tasks, options.logs);
  int threads = knowledge.target.gpu() ? 1 : options.threads;
  if (threads == 0 && knowledge.log)
    threads = only_thread_count(*knowledge.log, tasks, knowledge.target.name).value_or(0);
  knowledge.wanted = {knowledge.target.name, runtime::cpu_model(),
                      threads > 0 ? threads : runtime::default_thread_count(), options.precision};
  return knowledge;
}

std::vector<std::string> log_warnings(const Knowledge& knowledge, const std::vector<int>& record_threads) {
  std::vector<std::string> warnings = knowledge.log ? knowledge.log->warnings : std::vector<std::string>();
  std::multiset<int> others(record_threads.begin(), record_threads.end());
  others.erase(knowledge.wanted.threads);
  if (others.empty()) return warnings;
  warnings.push_back(fmt::format("{} {} no usable record at --threads {}; using the nearest, from --threads {}",
                                 others.size(), others.size() == 1 ? "task has" : "tasks have",
                                 knowledge.wanted.threads, fmt::join(std::set(others.begin(), others.end()), " or ")));
  return warnings;
}

nettune::TaskSummary untuned_row(int id, const WeightedTask& task) {
  return {.id = id,
          .key = task.key,
          .name = task.task.name,
          .weight = task.weight,
          .flops = flop_count(task.task),
          .types = describe_types(task.task)};
}

nettune::TaskTable tabulate_tasks(const std::vector<WeightedTask>& tasks, const Knowledge& knowledge) {
  nettune::TaskTable table{.estimated_ms = 0.0};
  std::vector<int> record_threads;
  for (const WeightedTask& task : tasks) {
    nettune::TaskSummary row = untuned_row(static_cast<int>(table.tasks.size()), task);
    if (knowledge.log) {
      for (const LoggedHistory* history : nearest_histories(*knowledge.log, task.key, knowledge.wanted)) {
        if (row.trials == row.failed) row.status = public_status(logged_status(*history));
        row.trials += std::ssize(history->trials);
        row.failed +=
            std::ranges::count_if(history->trials, [](const PackedTrial& t) { return t.outcome != Outcome::ok; });
        if (row.latency_ms) continue;
        if (const auto ranking = rank_confirmed(history->decisive); !ranking.empty()) {
          row.latency_ms = ranking[0].ms;
          record_threads.push_back(history->setting.threads);
        }
      }
    }
    if (!row.latency_ms) table.estimated_ms.reset();
    if (table.estimated_ms) *table.estimated_ms += static_cast<double>(row.weight) * *row.latency_ms;
    table.tasks.push_back(std::move(row));
  }
  table.warnings = log_warnings(knowledge, record_threads);
  return table;
}

}  // namespace nt

std::vector<std::string> nettune::default_logs() {
  std::error_code ignored;
  return std::filesystem::exists(default_log, ignored) ? std::vector<std::string>{default_log}
                                                       : std::vector<std::string>();
}
