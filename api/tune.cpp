#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "api/errors.hpp"
#include "api/network.hpp"
#include "api/outputs.hpp"
#include "api/tuning/finals.hpp"
#include "api/tuning/scratch_folder.hpp"
#include "api/tuning/survey.hpp"
#include "api/tuning/tuned_network.hpp"
#include "graph/base/cause.hpp"
#include "graph/base/error.hpp"
#include "opsched/measure/self_test.hpp"
#include "taskscheduler/scheduler.hpp"
#include "taskscheduler/time_budget.hpp"

namespace nt {
namespace {

namespace fs = std::filesystem;
using nettune::Network, nettune::TuneOptions, nettune::TuneReport;

/// What compiling is expected to take: building each task, and packing the weights.
constexpr double compiling_seconds_per_task = 0.05, compiling_seconds_per_byte = 0.75e-8;
/// Where tasks cannot be timed in their network, each is timed alone up to three more times at the end.
constexpr int closing_timings_of_task = 3;
/// The most that the survey and the finals may each take, as a share of the run's time.
constexpr double survey_share = 0.1, finals_share = 0.15;
/// Stands for a run's time where it has no limit. Unlike infinity, it can be subtracted from.
constexpr double unlimited_seconds = 1e6;
/// With fewer trials than this for each task, the survey would take longer than the search.
constexpr int64_t trials_worth_a_survey = 16;
/// The finals compile several kernels of each task, and pack the weights for each.
constexpr double compilations_of_finals = 2;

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
std::vector<WeightedTask> merged_tasks(const std::vector<Replay>& replays) {
  std::vector<WeightedTask> tasks;
  for (const Replay& replay : replays) {
    for (const WeightedTask& task : replay.partition->tasks) {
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

/// The constants that one run reads. Workers need to know that before they can say what the target is.
int64_t constant_bytes(const Dataflow& flow) {
  int64_t bytes = 0;
  for (const auto& [id, readers] : find_users(flow)) {
    const Tensor& tensor = flow.graph.tensor(id);
    if (flow.graph.is_constant(tensor))
      bytes += std::ssize(readers) * element_count(tensor.shape) * byte_size(tensor.type);
  }
  return bytes;
}

void check_options(const std::vector<Network>& networks, const TuneOptions& options) {
  if (networks.empty()) throw InputError("there is no network to tune");
  if (options.logs.empty()) throw InputError("tuning needs a log to append to");
  check_thread_count(options.threads);
  if (!(options.seconds.value_or(0) >= 0) || !(options.timeout_seconds > 0) || options.trials.value_or(0) < 0 ||
      options.early_stop.value_or(0) < 0 || options.task_early_stop.value_or(0) < 0 || options.jobs < 0) {
    throw InputError("budgets and counts cannot be negative, and the timeout must be above zero");
  }
  if (options.output.empty()) return;
  if (networks.size() > 1) {
    throw InputError("one output cannot hold several models\n  tune without -o, then compile each from the shared log");
  }
  check_output(options.output, networks[0].state(), options.logs);
}

Command command_of(const HelperLink& link) {
  Command command;
  command.label = link.label;
  command.connect = [connect = link.connect] {
    try {
      return runtime::Descriptor(connect());
    } catch (const nettune::Failure& error) {
      throw Failure(error.what());
    }
  };
  return command;
}

/// One call of tune.
class TuningRun {
 public:
  TuningRun(const HelperLinks& links, const std::vector<Network>& networks, const TuneOptions& options)
      : networks_(networks), options_(options) {
    if (links.builder) builder_ = command_of(*links.builder);
    for (const HelperLink& link : links.workers) workers_.push_back(command_of(link));
    for (const std::string& line : options.workers) workers_.push_back(Command::in_shell(line));
  }

  TuneReport run() {
    check_options(networks_, options_);
    SchedulerOptions scheduling = scheduler_options();
    std::vector<std::string> existing = options_.logs;
    if (std::error_code ignored; !fs::exists(existing[0], ignored)) existing.erase(existing.begin());
    Log known = read_logs(existing);
    for (const std::string& warning : known.warnings) warn(warning);
    measurer_ = make_measurer(measurer_options());
    cut_networks(known);
    for (const int id : options_.tasks) check_task_id(id, tasks_);
    budget_.expect({compiling_seconds()});
    self_test(*measurer_);
    report_.target = measurer_->target().name;
    LogAppender log(options_.logs[0]);
    scheduling.in_place_ms = survey(known, log);
    for (const Replay& replay : replays_) {
      std::ranges::copy(typical_runs(*replay.partition, tasks_), std::back_inserter(report_.table.typical));
      for (const std::string& warning : replay.warnings) warn(warning);
    }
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
  bool runs_here() const { return workers_.empty(); }

  /// Whether whole networks can be compiled and timed at will, call by call.
  bool times_in_place() const { return runs_here() && measurer_->target().cpu(); }

  /// Finds the tasks, as the logged choices have them.
  void cut_networks(const Log& known) {
    replays_.clear();
    chosen_.clear();
    for (const Network& network : networks_) {
      replays_.push_back(replay_choices(network.state(), measurer_->target(), known, measurer_->setting()));
      chosen_.insert(replays_.back().chosen.begin(), replays_.back().chosen.end());
    }
    tasks_ = merged_tasks(replays_);
  }

  /// If the budget allows, logs a choice for each site and cuts the networks again. Gives the tasks' latencies in
  /// place.
  std::map<std::string, double> survey(Log& known, LogAppender& log) {
    std::map<std::string, double> in_place_ms;
    const double allowance = survey_share * options_.seconds.value_or(unlimited_seconds);
    const bool is_short = options_.trials && *options_.trials < trials_worth_a_survey * std::ssize(tasks_);
    // The ids that the user has given, or that an objective relies on, must go on meaning the same tasks.
    const bool keeps_ids = !options_.tasks.empty() || options_.objective;
    if (!times_in_place() || keeps_ids || is_short || allowance < 2 * compiling_seconds()) return in_place_ms;
    const double end = elapsed() + allowance;
    Builder builder({.jobs = options_.jobs});
    for (const Network& network : networks_) {
      Survey found;
      try {
        found = survey_network(network.state(), known, *measurer_, builder,
                               [&] { return interrupted() ? 0 : end - elapsed(); });
      } catch (const std::runtime_error& error) {
        warn_untimed(error, "the network in other ways of cutting it into tasks");
      }
      in_place_ms.merge(found.in_place_ms);
      for (const WeightedTask& task : found.named_tasks) log.define(task);
      for (const ChoiceRecord& choice : found.choices) log.append(known.choices.emplace_back(choice));
    }
    cut_networks(known);
    return in_place_ms;
  }

  TaskTuner* tuner_of(const std::string& key) {
    const auto task = std::ranges::find(tasks_, key, &WeightedTask::key);
    return task == tasks_.end() ? nullptr : &scheduler_->tuners()[task - tasks_.begin()];
  }

  double compiling_seconds() const {
    return compiling_seconds_per_task * static_cast<double>(tasks_.size()) +
           compiling_seconds_per_byte * static_cast<double>(weight_bytes(tasks_));
  }

  /// The time of a whole run. Tasks that have no time yet are assumed to compute as fast as the others.
  double expected_network_ms() const {
    double ms = 0, timed_flops = 0, flops = 0;
    for (const nettune::TaskSummary& row : report_.table.tasks) {
      const auto weight = static_cast<double>(row.weight);
      flops += weight * row.flops;
      if (!row.latency_ms) continue;
      timed_flops += weight * row.flops;
      ms += weight * *row.latency_ms;
    }
    return timed_flops > 0 ? ms * flops / timed_flops : ms;
  }

  /// What the finals take with their compiling, if they may have so long; 0 if that is too little for them.
  double finals_seconds(double allowance) const {
    const auto [least, most] = finals_cost(expected_network_ms());
    const double compiling = compilations_of_finals * compiling_seconds();
    return times_in_place() && compiling + least <= allowance ? std::min(compiling + most, allowance) : 0;
  }

  double finals_allowance() const { return finals_share * options_.seconds.value_or(elapsed()); }

  /// Of compiling and timing the tuned and the default networks.
  ClosingCost timing_cost() const {
    const double network_ms = expected_network_ms(), run_seconds = warmed_run_ms(network_ms) / 1000;
    // Each is compiled, run once as it is loaded, and then timed. The tuned one is profiled too.
    const double of_each = compiling_seconds() + network_ms / 1000 + run_seconds;
    return {of_each, of_each + (most_network_pairs - 1) * (2 * run_seconds + network_ms / 1000)};
  }

  ClosingCost closing_cost() {
    ClosingCost cost = timing_cost();
    double alone = 0;
    for (const TaskTuner& tuner : scheduler_->tuners()) alone += closing_timings_of_task * tuner.retiming_seconds();
    const double finals = finals_seconds(finals_allowance());
    cost.further += finals > 0 ? finals : alone;
    return cost;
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
    if (options_.seconds) {
      result.seconds_left = [this] { return budget_.for_search(); };
      result.spare_seconds = [this] { return budget_.spare(); };
    }
    return result;
  }

  MeasurerOptions measurer_options() const {
    MeasurerOptions result{.target = standard_target_name(options_.target),
                           .threads = options_.threads,
                           .timeout = Seconds(options_.timeout_seconds),
                           .jobs = options_.jobs,
                           .workers = workers_,
                           .builder = builder_,
                           .should_stop = [this] { return interrupted() || budget_.for_search() <= 0; },
                           .precision = options_.precision};
    for (const Network& network : networks_) {
      result.weight_bytes = std::max(result.weight_bytes, constant_bytes(network.state().flow));
    }
    return result;
  }

  void warn(const std::string& warning) { report_.table.warnings.push_back(warning); }

  void warn_untimed(const std::exception& error, const std::string& what = "the whole network") {
    warn(what + " was not timed: " + cause_of(error.what()));
  }

  void tabulate() {
    nettune::TaskTable& table = report_.table;
    for (size_t i = 0; i < tasks_.size(); ++i) {
      const WeightedTask& task = tasks_[i];
      if (i == table.tasks.size()) table.tasks.push_back(untuned_row(static_cast<int>(i), task, chosen_));
      const TaskProgress progress = scheduler_->tuners()[i].progress();
      nettune::TaskSummary& row = table.tasks[i];
      row.latency_ms = progress.ms;
      row.trials = progress.trials;
      row.failed = progress.failed;
      row.status = public_status(progress.status);
    }
    add_up_latencies(table);
    report_.trials = scheduler_->trials();
    report_.failed = scheduler_->failed();
    report_.seconds = elapsed();
  }

  void publish() {
    tabulate();
    if (!compiled_) budget_.expect(closing_cost());
    if (options_.progress) options_.progress(report_);
  }

  /// False if they were not held.
  bool hold_all_finals() {
    // A search that has stopped early leaves them more than their share.
    const double unused = options_.seconds ? budget_.spare() - timing_cost().further : 0;
    const double seconds = std::min(finals_seconds(std::max(finals_allowance(), unused)), budget_.spare());
    if (seconds <= 0 || interrupted()) return false;
    Builder builder({.jobs = options_.jobs});
    for (size_t i = 0; i < networks_.size(); ++i) {
      std::vector<TaskTuner*> tuners;
      for (const WeightedTask& task : replays_[i].partition->tasks) tuners.push_back(tuner_of(task.key));
      const double end = elapsed() + seconds / static_cast<double>(networks_.size());
      try {
        hold_finals(networks_[i].state(), *replays_[i].partition, tuners, *measurer_, builder,
                    [&] { return interrupted() || elapsed() > end; });
      } catch (const std::runtime_error& error) {
        warn_untimed(error, "the network with its tasks' finalists");
        return false;
      }
    }
    return true;
  }

  /// Gives each task the latency that it has had in the last timing of the networks.
  void place_tasks(const std::deque<TunedNetwork>& tuned) {
    std::map<std::string, double> totals;
    for (const TunedNetwork& one : tuned) {
      for (const auto& [key, ms] : one.timing.task_totals()) totals[key] += ms;
    }
    const auto runs = static_cast<int>(tuned[0].timing.series()[0].profiles.size());
    for (const nettune::TaskSummary& row : report_.table.tasks) {
      if (totals[row.key] > 0)
        scheduler_->tuners()[row.id].place(totals[row.key] / static_cast<double>(row.weight), runs);
    }
  }

  /// Settles the finalists, compiles, and times the whole networks and their tasks.
  void finish() {
    if (!hold_all_finals()) scheduler_->for_each_task(&TaskTuner::settle);
    // A remote device may have room for only one worker, so a GPU's tasks are timed before the networks are loaded.
    if (!runs_here() && measurer_->target().gpu()) scheduler_->for_each_task(&TaskTuner::retime);
    if (interrupted()) return;
    std::deque<TunedNetwork> tuned = compile_networks();
    compiled_ = true;
    budget_.expect({});
    load_default_networks(tuned);
    if (!time_in_turns(tuned) || tuned.size() != networks_.size() || interrupted()) return;
    report_times(tuned, measurer_->target().gpu() != nullptr, report_);
    place_tasks(tuned);
    if (std::ranges::any_of(tuned, &NetworkTiming::tuned_is_slower, &TunedNetwork::timing)) {
      warn(
          "the tuned network ran slower than with default schedules, though none of its tasks did\n"
          "  if the machine was busy, tune again with a new log; compiling without a log gives the defaults");
    }
  }

  /// False if a network failed to run.
  bool time_in_turns(std::deque<TunedNetwork>& tuned) {
    std::vector<FinalTiming> retimings;
    for (TaskTuner& tuner : scheduler_->tuners()) {
      const auto retime = [&] {
        tuner.retime();
        publish();
      };
      if (runs_here() && !times_in_place()) retimings.push_back({[&] { return tuner.retiming_seconds(); }, retime});
    }
    bool failed = false;
    const auto run_pair = [&] {
      try {
        for (TunedNetwork& one : tuned) one.timing.run_pair();
      } catch (const Failure& error) {
        failed = true;
        warn_untimed(error);
      }
      publish();
    };
    take_final_timings(
        retimings, {[&] { return pair_seconds(tuned); }, run_pair}, [&] { return budget_.spare(); },
        [&] { return failed || interrupted(); });
    return !failed;
  }

  /// Writes the output if one is wanted, and loads each network that can be timed.
  std::deque<TunedNetwork> compile_networks() {
    std::deque<TunedNetwork> loaded;
    const Knowledge knowledge{measurer_->target(), read_logs_for(tasks_, options_.logs), measurer_->setting()};
    Builder builder({.jobs = options_.jobs});
    for (size_t i = 0; i < networks_.size(); ++i) {
      const double start = elapsed();
      const Network& network = networks_[i];
      const Partition& partition = *replays_[i].partition;
      const Kernels tuned =
          build_kernels(partition.kernels, knowledge.target, &*knowledge.log, knowledge.wanted, builder);
      if (!options_.output.empty()) {
        write_network(network.state(), partition, tuned, options_.output);
        report_.compiled = describe_kernels(partition, tuned, knowledge);
        std::erase_if(report_.compiled->warnings,
                      [&](const std::string& warning) { return std::ranges::count(knowledge.log->warnings, warning); });
      }
      if (interrupted()) continue;
      // The tuning is in the log and the output is written, so trouble from here on only costs the comparison.
      try {
        const ScratchFolder folder;
        const std::string path = options_.output.empty() ? folder / "tuned.ntm" : options_.output;
        if (options_.output.empty()) write_network(network.state(), partition, tuned, path);
        if (!runs_here() && !host_) host_ = start_host(measurer_->release_worker());
        loaded.push_back({network, NetworkTiming(path, knowledge.wanted.threads, host_),
                          replays_[i].chosen.empty() &&
                              std::ranges::equal(tuned.choices, default_schedules(network), {}, &Choice::schedule),
                          elapsed() - start});
      } catch (const std::runtime_error& error) {
        warn_untimed(error);
      }
    }
    return loaded;
  }

  /// Loads each network on default schedules too, if those differ and there is time to time both networks once.
  void load_default_networks(std::deque<TunedNetwork>& tuned) {
    Builder builder({.jobs = options_.jobs});
    for (TunedNetwork& one : tuned) {
      const double seconds = one.loading_seconds + one.timing.next_pair_ms() / 1000 + pair_seconds(tuned);
      if (one.has_only_defaults || interrupted() || seconds > budget_.spare()) continue;
      try {
        const ScratchFolder folder;
        const Partition& by_rule = one.network.state().partition(measurer_->target());
        const Kernels defaults = build_given_kernels(by_rule.kernels, default_schedules(one.network),
                                                     measurer_->target(), measurer_->setting().threads, builder);
        write_network(one.network.state(), by_rule, defaults, folder / "default.ntm");
        one.timing.load_defaults(folder / "default.ntm", host_);
      } catch (const std::runtime_error& error) {
        warn_untimed(error, "the network on default schedules");
      }
    }
  }

  /// Of the kernels that the rules cut the network into.
  std::vector<Schedule> default_schedules(const Network& network) {
    std::vector<Schedule> schedules;
    for (const WeightedTask& task : network.state().partition(measurer_->target()).kernels) {
      const TaskTuner* tuner = tuner_of(task.key);
      schedules.push_back(
          tuner ? tuner->lesson().default_schedule
                : ScheduleSpace(task.task, measurer_->target()).default_schedule(measurer_->setting().threads));
    }
    return schedules;
  }

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<Command> workers_;
  Command builder_;
  const std::vector<Network>& networks_;
  const TuneOptions& options_;
  std::vector<Replay> replays_;        ///< One for each network.
  std::map<std::string, Way> chosen_;  ///< Of them all.
  std::vector<WeightedTask> tasks_;
  TimeBudget budget_{options_.seconds, [this] { return elapsed(); }};
  std::unique_ptr<Measurer> measurer_;
  std::optional<TaskScheduler> scheduler_;
  TuneReport report_;
  Host host_;              ///< Of the whole networks, unless they run in this process.
  bool compiled_ = false;  ///< Once it is true, no time is reserved for the end of the run.
};

}  // namespace

TuneReport tune_through(const HelperLinks& links, const std::vector<Network>& networks, const TuneOptions& options) {
  return with_public_errors([&] { return TuningRun(links, networks, options).run(); });
}

}  // namespace nt

nettune::TuneReport nettune::tune(const std::vector<Network>& networks, const TuneOptions& options) {
  return nt::tune_through({}, networks, options);
}
