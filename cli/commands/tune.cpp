#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <limits>

#include "api/network.hpp"
#include "cli/progress.hpp"
#include "cli/summaries.hpp"
#include "cli/text.hpp"
#include "graph/base/error.hpp"

namespace nt::cli {
namespace {

struct TuneArguments {
  NetworkFlags network;
  std::vector<std::string> models;
  nettune::TuneOptions tuning;
  bool json = false;
};

std::atomic<bool> interrupt_requested = false;

/// The first Ctrl-C asks the run to end. A second one ends the process, which loses no record either.
void catch_interrupt() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupt_requested = true; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
}

void tune_models(TuneArguments& arguments) {
  const auto start = std::chrono::steady_clock::now();
  NetworkFlags& flags = arguments.network;
  if (flags.compile.logs.empty()) flags.compile.logs = {default_log};
  const std::vector<nettune::Network> networks = import_models(arguments.models, flags.import);
  for (const nettune::Network& network : networks) tell("note", network.notes());
  const double import_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

  nettune::TuneOptions options = arguments.tuning;
  ProgressDisplay display(options.seconds, options.trials);
  options.target = flags.compile.target;
  options.threads = flags.compile.threads;
  options.precision = flags.compile.precision;
  options.logs = flags.compile.logs;
  if (options.seconds) options.seconds = std::max(0.0, *options.seconds - import_seconds);
  options.interrupt = &interrupt_requested;
  options.progress = [&](nettune::TuneReport report) {
    report.seconds += import_seconds;
    display.show(report);
  };
  catch_interrupt();
  nettune::TuneReport report = nettune::tune(networks, options);
  report.seconds += import_seconds;
  display.close(report);

  flags.model = arguments.models[0];
  flags.workers = options.workers;
  if (report.compiled) warn_of_fallbacks(*report.compiled, flags);
  if (!options.workers.empty() && options.output.empty()) {
    tell("note", {"to compile for the workers' device, give --target " + report.target});
  }
  if (!options.output.empty() && !report.compiled) {
    tell("note", {options.output + " was not written; nettune compile builds it from the log"});
  }
  if (arguments.json) {
    Json::object({{"tasks", tasks_json(report.table.tasks)},
                  {"estimated_ms", report.table.estimated_ms},
                  {"measured_ms", report.measured_ms},
                  {"default_ms", report.default_ms},
                  {"trials", report.trials},
                  {"failed", report.failed},
                  {"seconds", report.seconds},
                  {"stop", report.stop},
                  {"target", report.target}})
        .print();
  } else {
    print(format_tuning(report));
    if (report.compiled) print("Wrote " + options.output + ".\n");
  }
  if (report.stop == "interrupted") throw Interrupted();
}

template <typename Count>
Option count_option(const std::string& name, std::string help, Count& destination) {
  return {name, "N", std::move(help), [name, &destination](const std::string& text) {
            destination = parse_integer(name, text, 0, std::numeric_limits<int64_t>::max());
          }};
}

template <typename Duration>
Option duration_option(const std::string& name, std::string help, Duration& destination) {
  return {name, "90s|10m|1h30m", std::move(help),
          [name, &destination](const std::string& text) { destination = parse_duration(name, text); }};
}

Option tasks_option(std::vector<int>& tasks) {
  return {"--tasks", "0-2,7", "Measure only these tasks", [&tasks](const std::string& text) {
            std::ranges::copy(parse_tasks("--tasks", text), std::back_inserter(tasks));
          }};
}

}  // namespace

Command tune_command() {
  const auto arguments = std::make_shared<TuneArguments>();
  nettune::TuneOptions& tuning = arguments->tuning;
  std::vector<Option> options = arguments->network.options(
      {{"-o,--output", "FILE.ntm", "Compile the tuned model too", &tuning.output},
       duration_option("--time", "The time for this run", tuning.seconds),
       count_option("--trials", "The trials for this run", tuning.trials),
       count_option("--early-stop", "Trials without gain before the run stops; 0 for never", tuning.early_stop),
       count_option("--task-early-stop", "Trials without gain before a task stops; 0 for never",
                    tuning.task_early_stop),
       {"--strategy", "NAME", "How tasks share the trials: gradient (the default) or round-robin", &tuning.strategy},
       {"--search", "NAME", "evolutionary (the default), annealing, q-learning, random or grid", &tuning.search},
       tasks_option(tuning.tasks),
       count_option("--seed", "The search's random seed; default 0", tuning.seed),
       duration_option("--timeout", "To build one candidate, and again to run it; default 10s", tuning.timeout_seconds),
       jobs_option(tuning.jobs),
       {"--worker", "COMMAND", "Start the worker with this shell command; repeatable", &tuning.workers},
       json_option(arguments->json)});
  *std::ranges::find(options, "MODEL", &Option::names) = {
      "MODEL", "", "ONNX or TensorFlow models, or built-in networks; several share their equal tasks",
      &arguments->models, true};
  std::ranges::find(options, "--log", &Option::names)->help =
      "A tuning log; repeatable. The first is appended to. Default: " + default_log;
  return {"tune",
          "Search for faster schedules, and append what is measured to the log",
          {"nettune tune model.onnx --time 3m -o model.ntm", "nettune tune resnet-18 --trials 500 --log resnet.jsonl",
           "nettune tune a.onnx b.onnx --time 2h --early-stop 0 --task-early-stop 0"},
          std::move(options),
          [arguments] { tune_models(*arguments); }};
}

}  // namespace nt::cli
