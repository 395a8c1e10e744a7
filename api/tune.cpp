#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <filesystem>

#include "api/errors.hpp"
#include "api/network.hpp"
#include "api/network_timing.hpp"
#include "api/outputs.hpp"
#include "graph/base/error.hpp"
#include "opsched/measure/self_test.hpp"
#include "taskscheduler/scheduler.hpp"

namespace nt {
namespace {

namespace fs = std::filesystem;
using nettune::Network, nettune::TuneOptions, nettune::TuneReport;

constexpr int network_pairs = 20;
/// What the end of a run is expected to take: re-timing and building each task, and packing the weights twice.
constexpr double closing_seconds_per_task = 0.14, closing_seconds_per_byte = 1.5e-8;
/// A task is timed up to three more times, in at least 15 pairs each.
constexpr double closing_runs_of_task = 90;
/// Of a time budget, the most that is kept back for that.
constexpr double most_closing_share = 0.4;

/// A private folder that goes away with its files.
class ScratchFolder {
 public:
  ScratchFolder() : path_(fs::temp_directory_path() / "nettune-XXXXXX") {
    if (!mkdtemp(path_.data())) throw Failure("cannot make the folder " + path_ + ": " + strerror(errno));
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

const char* stop_name(Stop stop) {
  switch (stop) {
    case Stop::time: return "time";
    case Stop::trials: return "trials";
    case Stop::plateau: return "plateau";
    case Stop::tasks_stopped: return "tasks-stopped";
    case Stop::interrupted: return "interrupted";
  }
  return "";
}

/// In order of first use, with the weights of equal tasks added up.
std::vector<WeightedTask> merged_tasks(const std::vector<Network>& networks) {
  std::vector<WeightedTask> tasks;
  for (const Network& network : networks) {
    for (const WeightedTask& task : network.state().partition.tasks) {
      const auto equal = std::ranges::find(tasks, task.key, &WeightedTask::key);
      if (equal == tasks.end()) {
        tasks.push_back(task);
      } else {
        equal->weight += task.weight;
      }
    }
  }
  return tasks;
}

void check_options(const std::vector<Network>& networks, size_t task_count, const TuneOptions& options) {
  if (networks.empty()) throw InputError("there is no network to tune");
  if (options.logs.empty()) throw InputError("tuning needs a log to append to");
  check_thread_count(options.threads);
  if (!(options.seconds.value_or(0) >= 0) || !(options.timeout_seconds > 0) || options.trials.value_or(0) < 0 ||
      options.early_stop.value_or(0) < 0 || options.task_early_stop.value_or(0) < 0 || options.jobs < 0) {
    throw InputError("budgets and counts cannot be negative, and the timeout must be above zero");
  }
  for (const int id : options.tasks) {
    if (id >= 0 && id < static_cast<int64_t>(task_count)) continue;
    throw InputError(
        fmt::format("there is no task {}: there are {}, counted from 0\n  nettune tasks lists them", id, task_count));
  }
  if (options.output.empty()) return;
  if (networks.size() > 1) {
    throw InputError("one output cannot hold several models\n  tune without -o, then compile each from the shared log");
  }
  check_output(options.output, networks[0].state(), options.logs);
}

/// One call of tune.
class TuningRun {
 public:
  TuningRun(Connections connections, const std::vector<Network>& networks, const TuneOptions& options)
      : connections_(std::move(connections)), networks_(networks), options_(options), tasks_(merged_tasks(networks)) {
    for (const std::string& line : options.workers) connections_.workers.push_back(Command::in_shell(line));
  }

  TuneReport run() {
    check_options(networks_, tasks_.size(), options_);
    const SchedulerOptions scheduling = scheduler_options();
    std::vector<std::string> existing = options_.logs;
    if (std::error_code ignored; !fs::exists(existing[0], ignored)) existing.erase(existing.begin());
    Log known = read_logs(existing);
    for (const std::string& warning : known.warnings) warn(warning);
    measurer_ = make_measurer(measurer_options());
    self_test(*measurer_);
    report_.target = measurer_->target().name;
    LogAppender log(options_.logs[0]);
    scheduler_.emplace(tasks_, *measurer_, std::exchange(known, {}), log, scheduling);

    report_.stop = stop_name(scheduler_->run());
    publish();
    finish();
    if (interrupted()) report_.stop = "interrupted";
    tabulate();
    return report_;
  }

 private:
  double elapsed() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }
  bool interrupted() const { return options_.interrupt && options_.interrupt->load(); }
  bool runs_here() const { return connections_.workers.empty(); }

  /// For searching: what the end of the run will need is kept back.
  double seconds_left() const {
    const double closing = closing_seconds_per_task * static_cast<double>(tasks_.size()) +
                           closing_seconds_per_byte * static_cast<double>(weight_bytes(tasks_)) +
                           closing_run_ms_ / 1000;
    return *options_.seconds - std::min(closing, most_closing_share * *options_.seconds) - elapsed();
  }

  SchedulerOptions scheduler_options() {
    SchedulerOptions result{.strategy = find_strategy(options_.strategy),
                            .search = {find_policy(options_.search), options_.seed},
                            .trials = options_.trials,
                            .patience = options_.early_stop,
                            .task_patience = options_.task_early_stop.value_or(default_task_patience),
                            .only = {options_.tasks.begin(), options_.tasks.end()},
                            .objective = options_.objective,
                            .clock = [this] { return elapsed(); },
                            .interrupted = [this] { return interrupted(); },
                            .on_progress = [this] { publish(); },
                            .on_warning = [this](const std::string& warning) { warn(warning); }};
    if (options_.seconds) result.seconds_left = [this] { return seconds_left(); };
    return result;
  }

  MeasurerOptions measurer_options() const {
    MeasurerOptions result{.target = options_.target,
                           .threads = options_.threads,
                           .timeout = Seconds(options_.timeout_seconds),
                           .jobs = options_.jobs,
                           .workers = connections_.workers,
                           .builder = connections_.builder,
                           .should_stop = [this] { return interrupted() || (options_.seconds && seconds_left() <= 0); },
                           .precision = options_.precision};
    for (const Network& network : networks_) {
      result.weight_bytes = std::max(result.weight_bytes, weight_bytes(network.state().partition.tasks));
    }
    return result;
  }

  void warn(const std::string& warning) { report_.table.warnings.push_back(warning); }

  void warn_untimed(const std::exception& error) {
    const std::string cause = error.what();
    warn("the whole network was not timed: " + cause.substr(0, cause.find('\n')));
  }

  void tabulate() {
    nettune::TaskTable& table = report_.table;
    table.estimated_ms = 0.0;
    double tasks_ms = 0, network_ms = 0;
    for (size_t i = 0; i < tasks_.size(); ++i) {
      const WeightedTask& task = tasks_[i];
      if (i == table.tasks.size()) {
        table.tasks.push_back({static_cast<int>(i), task.key, task.task.name, task.weight, flop_count(task.task)});
      }
      const TaskProgress progress = scheduler_->tuners()[i].progress();
      nettune::TaskSummary& row = table.tasks[i];
      row.latency_ms = progress.ms;
      row.trials = progress.trials;
      row.failed = progress.failed;
      row.status = public_status(progress.status);
      if (!progress.ms) table.estimated_ms.reset();
      if (table.estimated_ms) *table.estimated_ms += static_cast<double>(task.weight) * *progress.ms;
      tasks_ms += progress.ms.value_or(0);
      network_ms += static_cast<double>(task.weight) * progress.ms.value_or(0);
    }
    closing_run_ms_ = closing_runs_of_task * tasks_ms + network_pairs * pair_ms(network_ms);
    report_.trials = scheduler_->trials();
    report_.failed = scheduler_->failed();
    report_.seconds = elapsed();
  }

  void publish() {
    tabulate();
    if (options_.progress) options_.progress(report_);
  }

  /// Settles the finalists, compiles, and times the tasks in turns with the whole networks.
  void finish() {
    scheduler_->for_each_task(&TaskTuner::settle);
    // A far device may hold only one worker, so there the tasks are done with before the networks are loaded.
    if (!runs_here()) scheduler_->for_each_task(&TaskTuner::retime);
    if (interrupted()) return;
    std::deque<NetworkTiming> timings = compile_networks();
    const size_t steps = runs_here() ? tasks_.size() : 0;
    for (size_t step = 0; step <= steps; ++step) {
      if (interrupted()) return;
      if (step < steps) scheduler_->tuners()[step].retime();
      try {
        for (NetworkTiming& timing : timings) {
          while (timing.pairs() * (steps + 1) < network_pairs * (step + 1) && !interrupted()) timing.run_pair();
        }
      } catch (const Failure& error) {
        return warn_untimed(error);
      }
      publish();
    }
    if (timings.size() != networks_.size() || interrupted()) return;
    for (const NetworkTiming& timing : timings) {
      report_.measured_ms = report_.measured_ms.value_or(0) + timing.tuned_ms();
      report_.default_ms = report_.default_ms.value_or(0) + timing.default_ms();
    }
    if (left_defaults_ && std::ranges::any_of(timings, &NetworkTiming::tuned_is_slower)) {
      warn(
          "the tuned network ran slower than with default schedules, though none of its tasks did\n"
          "  if the machine was busy, tune again with a new log; compiling without a log gives the defaults");
    }
  }

  /// Writes the output if one is wanted, and loads each network that can be timed.
  std::deque<NetworkTiming> compile_networks() {
    std::deque<NetworkTiming> timings;
    Host host;
    const Knowledge knowledge{measurer_->target(), read_logs(options_.logs), measurer_->setting()};
    Builder builder({.jobs = options_.jobs});
    for (const Network& network : networks_) {
      const Partition& partition = network.state().partition;
      const Kernels tuned =
          build_kernels(partition.tasks, knowledge.target, &*knowledge.log, knowledge.wanted, builder);
      if (!options_.output.empty()) {
        write_model(partition, tuned, options_.output);
        report_.compiled = describe_kernels(partition.tasks, tuned, knowledge);
        std::erase_if(report_.compiled->warnings,
                      [&](const std::string& warning) { return std::ranges::count(knowledge.log->warnings, warning); });
      }
      if (interrupted()) continue;
      // The tuning is in the log and the output is written, so trouble from here on only costs the comparison.
      try {
        const ScratchFolder folder;
        const std::string path = options_.output.empty() ? folder / "tuned.ntm" : options_.output;
        if (options_.output.empty()) write_model(partition, tuned, path);
        const Kernels defaults = default_kernels(partition.tasks, builder);
        left_defaults_ |=
            !std::ranges::equal(tuned.choices, defaults.choices, {}, &Choice::schedule, &Choice::schedule);
        write_model(partition, defaults, folder / "default.ntm");
        if (!runs_here() && !host) host = start_host(measurer_->release_worker());
        timings.emplace_back(path, folder / "default.ntm", knowledge.wanted.threads, host);
      } catch (const std::runtime_error& error) {
        warn_untimed(error);
      }
    }
    return timings;
  }

  Kernels default_kernels(const std::vector<WeightedTask>& tasks, Builder& builder) {
    std::vector<Schedule> schedules;
    for (const WeightedTask& task : tasks) {
      const auto id = std::ranges::find(tasks_, task.key, &WeightedTask::key) - tasks_.begin();
      schedules.push_back(scheduler_->tuners()[id].lesson().default_schedule);
    }
    return build_given_kernels(tasks, schedules, measurer_->target(), measurer_->setting().threads, builder);
  }

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Connections connections_;
  const std::vector<Network>& networks_;
  const TuneOptions& options_;
  const std::vector<WeightedTask> tasks_;
  std::unique_ptr<Measurer> measurer_;
  std::optional<TaskScheduler> scheduler_;
  TuneReport report_;
  bool left_defaults_ = false;              ///< Whether any compiled task has another schedule than its default.
  std::atomic<double> closing_run_ms_ = 0;  ///< Of the last timings. The measurer's threads read it.
};

}  // namespace

TuneReport tune_through(const Connections& connections, const std::vector<Network>& networks,
                        const TuneOptions& options) {
  return with_public_errors([&] { return TuningRun(connections, networks, options).run(); });
}

}  // namespace nt

nettune::TuneReport nettune::tune(const std::vector<Network>& networks, const TuneOptions& options) {
  return nt::tune_through({}, networks, options);
}
