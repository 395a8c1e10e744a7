// The workers of one run, any of which may be lost and come back.
#pragma once

#include <atomic>

#include "opsched/measure/worker.hpp"
#include "opsched/process/crew.hpp"

namespace nt {

/// Several threads may use it.
class Fleet {
 public:
  /// Runs one trial on the worker that a job was given.
  using RunTrial = std::function<TrialResult(const TrialSpec&, const Libraries&, Seconds timeout)>;

  /// Starts them all, or the installed nettune-worker if there is no command. One that does not start is a Failure,
  /// and unequal devices are an InputError. 0 threads means one for each core of the smallest. With a GPU target
  /// and no command, every local GPU of the chosen one's model gets a worker, unless the target names one device.
  Fleet(const std::vector<Command>& commands, int threads, int64_t weight_bytes, const std::string& gpu_target = {});

  const WorkerDevice& device() const { return device_; }
  int threads() const { return threads_; }
  /// Those that have not been given up.
  int size() const { return static_cast<int>(crew_.members().size()); }
  /// Whether work in this process would disturb a worker's timings.
  bool shares_this_cpu() const { return shares_this_cpu_; }

  /// Does the job for each index below `count` on the next free worker, and waits for all. A job whose worker is lost
  /// for good is done again on another, so it must leave no trace before its trial has run. Losing all is a Failure.
  void run(size_t count, const std::function<void(size_t, const RunTrial&)>& job, Crew::Turn turn = Crew::Turn::last);

  /// Each worker's pool of weights grows to about this before its next trial.
  void enlarge_pools(int64_t weight_bytes) { weight_bytes_ = weight_bytes; }

  /// About workers that were lost, or that disturb each other. Each is given once.
  std::vector<std::string> take_warnings();
  /// Ends all the processes, and gives the command of a worker that is not lost. No job may be running.
  Command release();

 private:
  TrialResult persist(Worker& worker, const TrialSpec& trial, const Libraries& libraries, Seconds timeout);
  void revive(Worker& worker);
  void warn(const std::string& warning);

  std::vector<std::unique_ptr<Worker>> workers_;
  WorkerDevice device_;
  int threads_ = 0;
  bool shares_this_cpu_ = false;
  std::atomic<int64_t> weight_bytes_ = 0;
  std::mutex warnings_mutex_;
  std::vector<std::string> warnings_;
  Crew crew_;
};

}  // namespace nt
