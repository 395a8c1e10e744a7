// Builds, checks and times schedules. Search and the task scheduler see only the interface, so tests can script it.
#pragma once

#include <functional>
#include <memory>
#include <set>

#include "graph/task/task.hpp"
#include "opsched/codegen/builder.hpp"
#include "opsched/log/record.hpp"

namespace nt {

struct Measurement {
  Outcome outcome = Outcome::ok;
  std::string error;
  Timing timing;            ///< Only if the outcome is ok and it is no duplicate.
  std::string fingerprint;  ///< Empty if it did not build.
  bool duplicate = false;   ///< Its code has been measured under another schedule, so it was not run.
};

/// How much work keeps a measurer's workers busy.
struct Capacity {
  int workers = 1;
  int calls = 1;  ///< That may be under way at once, each for another task.
};

/// A bad schedule is a Measurement with its outcome. Only a broken set-up throws, as a Failure.
class Measurer {
 public:
  using Deliver = std::function<void(size_t index, const Measurement&)>;

  virtual ~Measurer() = default;

  virtual const Target& target() const = 0;
  virtual const Setting& setting() const = 0;
  virtual Capacity capacity() const { return {}; }
  /// For a GPU target, all that a worker's driver has.
  virtual std::vector<runtime::GpuInfo> gpus() const { return {}; }
  /// About the workers; each is given once.
  virtual std::vector<std::string> take_warnings() { return {}; }
  /// Ends the workers' processes, and gives a command that starts one, for timing whole networks.
  virtual Command release_worker() { return {}; }

  /// ScheduleSpace::default_schedule(setting().threads) of each task. They take a while to find, so they are shared.
  virtual std::vector<Schedule> default_schedules(const std::vector<WeightedTask>& tasks) = 0;

  /// Checks the default schedule against the interpreter, and times it
  /// alone. If that fails, so does every other measurement of the task, as nothing can be checked.
  virtual Measurement measure_default(const WeightedTask& task) = 0;

  /// Checks each schedule against the default, and times it briefly in turns with the incumbent. Code whose
  /// fingerprint is in `measured`, or came earlier in the batch, is a duplicate. Each result is delivered as soon as it
  /// is known, from any thread. Once the run is told to stop, the rest are left out.
  virtual void measure_each(const WeightedTask& task, const std::vector<Schedule>& schedules, const Schedule& incumbent,
                            const std::set<std::string>& measured, const Deliver& deliver) = 0;
  /// The same, with a result for each schedule or for just the first ones.
  std::vector<Measurement> measure(const WeightedTask& task, const std::vector<Schedule>& schedules,
                                   const Schedule& incumbent, const std::set<std::string>& measured);

  /// Checks one schedule again and times it at length, to confirm a new best or to re-time a finalist. The two
  /// schedules may be the same.
  virtual Measurement compare(const WeightedTask& task, const Schedule& schedule, const Schedule& incumbent,
                              Comparison::Kind purpose) = 0;
  /// About how long `compare` takes, for kernels that run for `ms`.
  virtual double comparison_seconds(double ms, Comparison::Kind purpose) const = 0;
};

struct MeasurerOptions {
  std::string target = "cpu";  ///< "cpu", "cuda" and "opencl" are the workers' own.
  int threads = 0;             ///< 0 means the worker's cores.
  int64_t weight_bytes = 0;    ///< Of the network; timed runs rotate their weights through this, and what packing adds.
  Seconds timeout{10};         ///< For building one candidate, and again for running it.
  int jobs = 0;
  /// Empty for one installed nettune-worker. Several must be on equal devices.
  std::vector<Command> workers;
  Command builder;                    ///< By default, the installed nettune-builder.
  std::function<bool()> should_stop;  ///< If set, it is asked between candidates, from any thread.
  std::string precision = "fp32";
};

/// The bytes of all the constants that a network's calls read, for MeasurerOptions::weight_bytes.
int64_t weight_bytes(const std::vector<WeightedTask>& tasks);

/// Starts a builder and a worker. A target that the worker cannot run is refused at once. Where a worker has this
/// process's cores, calls are to be made one at a time, so that nothing is built while a kernel is timed.
std::unique_ptr<Measurer> make_measurer(const MeasurerOptions& options);

}  // namespace nt
