#include "opsched/measure/fleet.hpp"

#include <algorithm>
#include <utility>

#include "graph/base/cause.hpp"
#include "graph/base/error.hpp"

namespace nt {
namespace {

/// Before each attempt to start a lost worker again.
constexpr Seconds revival_pauses[] = {Seconds(0), Seconds(1), Seconds(3)};
/// A trial that takes a healthy worker with it so often is the cause, as when it runs out of memory.
constexpr int most_losses = 3;
/// An ssh server refuses logins once ten are unfinished.
constexpr size_t most_starting_at_once = 8;

std::string name_of(const Worker& worker) {
  return worker.command().label.empty() ? "the worker" : "the worker \"" + worker.command().label + "\"";
}

/// A place for each worker. Only one that has started can tell how many GPUs like its own there are.
std::vector<std::unique_ptr<Worker>> first_workers(size_t commands, int64_t weight_bytes,
                                                   const std::string& gpu_target) {
  std::vector<std::unique_ptr<Worker>> workers(std::max<size_t>(commands, 1));
  if (commands > 0 || gpu_target.empty()) return workers;
  workers[0] = std::make_unique<Worker>(Command(), 0, weight_bytes, GpuChoice{gpu_target});
  const WorkerDevice first = workers[0]->device();
  if (gpu_target.starts_with("opencl:") || first.gpu.is_cpu) return workers;
  std::vector<runtime::GpuInfo> twins = first.gpus;
  std::erase_if(
      twins, [&](const runtime::GpuInfo& gpu) { return gpu.name != first.gpu.name || gpu.index == first.gpu.index; });
  workers.resize(1 + twins.size());
  Crew(most_starting_at_once).run(twins.size(), [&](size_t, size_t i) {
    workers[1 + i] = std::make_unique<Worker>(Command(), 0, weight_bytes, GpuChoice{gpu_target, twins[i].index});
  });
  return workers;
}

}  // namespace

Fleet::Fleet(const std::vector<Command>& commands, int threads, int64_t weight_bytes, const std::string& gpu_target)
    : workers_(first_workers(commands.size(), weight_bytes, gpu_target)), crew_(workers_.size()) {
  const auto start = [&](size_t i, int count) {
    if (workers_[i]) return;
    workers_[i] = std::make_unique<Worker>(commands.empty() ? Command() : commands[i], count, weight_bytes,
                                           GpuChoice{gpu_target});
  };
  Crew starters(most_starting_at_once);
  starters.run(workers_.size(), [&](size_t, size_t i) { start(i, threads); });
  device_ = workers_[0]->device();
  threads_ = workers_[0]->threads();
  const WorkerDevice here = this_cpu();
  bool crowded = false;
  for (size_t i = 0; i < workers_.size(); ++i) {
    const WorkerDevice& device = workers_[i]->device();
    if (device.model != device_.model || device.features != device_.features) {
      throw InputError("the workers are on different devices, " + device_.model + " (" + device_.target + ") and " +
                       device.model + " (" + device.target +
                       ")\n  timings hold for one device; tune for each in a run of its own");
    }
    threads_ = std::min(threads_, workers_[i]->threads());
    shares_this_cpu_ = shares_this_cpu_ || share_cpus(device, here);
    for (size_t j = 0; j < i; ++j) crowded = crowded || share_cpus(device, workers_[j]->device());
  }
  starters.run(workers_.size(), [&](size_t, size_t i) {
    if (workers_[i]->threads() == threads_) return;
    workers_[i].reset();
    start(i, threads_);
  });
  if (crowded) {
    warn(
        "several workers may run on the same cores, and would disturb each other's timings\n"
        "  give each a machine of its own, or its own cores with taskset");
  }
}

void Fleet::run(size_t count, const std::function<void(size_t, const RunTrial&)>& job, Crew::Turn turn) {
  const auto on_worker = [&](size_t member, size_t index) {
    job(index, [&](const TrialSpec& trial, const Libraries& libraries, Seconds timeout) {
      return persist(*workers_[member], trial, libraries, timeout);
    });
  };
  try {
    crew_.run(count, on_worker, turn);
  } catch (const Crew::Retired& last) {
    throw Failure("no worker is left: " + std::string(last.what()) +
                  "\n  the log has every finished trial; once a worker is back, the same command resumes");
  }
}

TrialResult Fleet::persist(Worker& worker, const TrialSpec& trial, const Libraries& libraries, Seconds timeout) {
  revive(worker);
  for (int losses = 1;; ++losses) {
    std::string cause;
    try {
      worker.enlarge_pool(weight_bytes_);
      return worker.run(trial, libraries, timeout);
    } catch (const std::runtime_error& error) {
      cause = cause_of(error.what());
    }
    revive(worker);
    if (losses == most_losses) {
      return {Outcome::crash,
              "it ended " + worker_program + " " + std::to_string(losses) + " times; the last " + cause};
    }
    if (losses == 1) warn(name_of(worker) + " " + cause + "; it is back, and its trial is run again");
  }
}

void Fleet::revive(Worker& worker) {
  std::string cause;
  for (const Seconds pause : revival_pauses) {
    std::this_thread::sleep_for(pause);
    try {
      return worker.start();
    } catch (const Failure& error) {
      cause = cause_of(error.what());
    }
  }
  warn("a worker is lost, and the others take its trials: " + cause);
  throw Crew::Retired(cause);
}

void Fleet::warn(const std::string& warning) {
  const std::scoped_lock lock(warnings_mutex_);
  warnings_.push_back(warning);
}

std::vector<std::string> Fleet::take_warnings() {
  const std::scoped_lock lock(warnings_mutex_);
  return std::exchange(warnings_, {});
}

Command Fleet::release() {
  for (const std::unique_ptr<Worker>& worker : workers_) worker->stop();
  return workers_[crew_.members().at(0)]->command();
}

}  // namespace nt
