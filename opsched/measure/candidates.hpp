// Builds schedules into kernels that a worker can run, together with the kernels that pack their weights.
#pragma once

#include "opsched/codegen/builder.hpp"
#include "opsched/measure/wire/recent.hpp"
#include "opsched/measure/worker.hpp"
#include "opsched/space/space.hpp"

namespace nt {

struct Candidate {
  Outcome outcome = Outcome::ok;
  std::string error;
  std::string fingerprint;
  KernelRef kernel;
  Libraries libraries;  ///< All that the kernel names.
  int spilled_bytes = 0;
};

/// Several threads may use it.
class CandidateBuilder {
 public:
  CandidateBuilder(Builder& builder, Target target, int threads);

  /// One for each schedule, built as one batch. No operand is marked cold.
  std::vector<Candidate> build(const Task& task, const ScheduleSpace& space, const std::vector<Schedule>& schedules);

 private:
  /// A packing is a task like any other, and gets its default schedule.
  struct Packer {
    BuiltKernel built;
    int operands = 0;
    std::shared_ptr<const CodeLibrary> library;
  };
  struct Batch;

  OperandRef describe(const Operand& operand, Batch& batch);

  Builder& builder_;
  Target target_;
  int threads_;
  std::mutex packers_mutex_;
  Recent<Packer> packers_;  ///< By the packing's key.
};

}  // namespace nt
