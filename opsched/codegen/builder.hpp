// Turns schedules into code, through a pool of nettune-builder processes.
#pragma once

#include <memory>

#include "graph/task/task.hpp"
#include "opsched/codegen/protocol.hpp"
#include "opsched/codegen/target_names.hpp"
#include "opsched/process/child.hpp"
#include "opsched/process/crew.hpp"

namespace nt {

struct BuilderOptions {
  int jobs = 0;          ///< 0 means the cores that this process may use.
  Seconds timeout{300};  ///< For one kernel.
  Command command;       ///< By default, the installed nettune-builder.
};

struct BuildJob {
  const Task* task = nullptr;
  Schedule schedule;
};

struct BuiltKernel {
  std::string error;  ///< Empty if it was built.
  bool timed_out = false;
  runtime::KernelInfo info;
  std::string fingerprint;
  int spilled_bytes = 0;  ///< Of one GPU thread, where the compiler tells.
};

struct BuiltBatch {
  std::vector<BuiltKernel> kernels;  ///< One for each job.
  std::string library;               ///< A shared object, or GPU code, with all that were built; empty if none was.
};

/// Processes start when first needed, and are replaced when they die. A builder that cannot start is a Failure.
/// Several threads may use it; their batches are built in the order of asking.
class Builder {
 public:
  explicit Builder(BuilderOptions options = {});

  /// Takes the values of --target and --precision. An unknown one is an InputError. Where the name means whichever GPU
  /// there is, that is `device`, or else this machine's. "cpu" is this machine's, wherever the builders run.
  Target describe_target(const std::string& spelling, const std::string& precision = "fp32",
                         std::optional<runtime::GpuInfo> device = std::nullopt);
  /// A refusal, an error, a crash or a hang costs only the job that caused it. None of them is building once it
  /// returns.
  BuiltBatch build(const std::vector<BuildJob>& jobs, const Target& target);
  /// A kernel as people read it.
  std::string source(const BuildJob& job, const Target& target);
  std::string assembly(const BuildJob& job, const Target& target);

 private:
  struct Answer {
    BuilderReply reply;
    bool timed_out = false;
  };

  Answer ask(size_t slot, const BuilderRequest& request, Seconds timeout);
  /// Ahead of the jobs that wait, and with no candidate's deadline.
  BuilderReply ask_first(const BuilderRequest& request);
  BuilderReply demand(const BuilderRequest& request);
  void link(std::vector<std::string> objects, BuiltBatch& batch);

  BuilderOptions options_;
  std::vector<std::unique_ptr<Child>> children_;
  Crew crew_;
};

}  // namespace nt
