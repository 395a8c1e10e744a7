// A nettune-worker process, as the tuner sees it.
#pragma once

#include <deque>
#include <memory>

#include "opsched/log/record.hpp"
#include "opsched/measure/wire/protocol.hpp"
#include "opsched/process/child.hpp"

namespace nt {

/// A shared object, with an id that is unique in this process.
struct CodeLibrary {
  explicit CodeLibrary(std::string code);

  uint64_t id;
  std::string bytes;
};

using Libraries = std::vector<std::shared_ptr<const CodeLibrary>>;

struct TrialResult {
  Outcome outcome = Outcome::ok;
  std::string error;
  Timing timing;
  bool index_out_of_range = false;
};

/// The GPU that a worker is to use, as runtime::choose_gpu takes it. With no target, it uses its CPU.
struct GpuChoice {
  std::string target;
  int index = -1;
};

/// After a trial that may have damaged the process, the next one gets a new process. One that cannot start is a
/// Failure.
class Worker {
 public:
  /// An empty command starts the installed nettune-worker. 0 threads means one for each of its cores.
  Worker(Command command, int threads, int64_t weight_bytes, GpuChoice gpu = {});

  const WorkerDevice& device() const { return device_; }
  int threads() const { return threads_; }
  const Command& command() const { return command_; }
  /// `libraries` has all that the trial names; those that the process lacks are sent to it. Losing the process for no
  /// fault of the trial is a ChannelError.
  TrialResult run(const TrialSpec& trial, const Libraries& libraries, Seconds timeout);
  /// Unless it has a process, as far as is known. `run` calls it.
  void start();
  /// Has its pool of weights hold about so much, if it holds less. Losing the process meanwhile is a ChannelError.
  void enlarge_pool(int64_t weight_bytes);
  void stop() { child_.reset(); }

 private:
  void plan_loading(const Libraries& libraries, WorkerRequest& request);

  Command command_;
  int threads_;
  int64_t weight_bytes_;
  GpuChoice gpu_;
  WorkerDevice device_;
  std::unique_ptr<Child> child_;
  std::deque<uint64_t> loaded_;  ///< The latest used first.
};

}  // namespace nt
