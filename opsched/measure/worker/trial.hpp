// Checks a kernel and times it, in the worker.
#pragma once

#include <map>

#include "opsched/measure/wire/protocol.hpp"
#include "opsched/measure/wire/recent.hpp"
#include "opsched/measure/worker/operands.hpp"
#include "runtime/cpu/thread_pool.hpp"

namespace nt {

class TrialRunner {
 public:
  explicit TrialRunner(int threads);

  WorkerReply answer(const WorkerRequest& request);

 private:
  /// A kernel with its operands, ready to be timed.
  struct Contender {
    runtime::LoadedKernel kernel;
    std::vector<OperandRef> operands;
    std::vector<GuardedBuffer> buffers;  ///< Empty for a cold operand.
    std::vector<void*> addresses;
  };

  runtime::LoadedKernel load(const CodeRef& code) const;
  GuardedBuffer input(const TrialSpec& trial, int index);
  GuardedBuffer operand(const TrialSpec& trial, const OperandRef& operand);
  GuardedBuffer reference_output(const TrialSpec& trial);
  /// Gives the milliseconds that it took.
  double run_guarded(const CodeRef& code, const std::vector<GuardedBuffer>& inputs, GuardedBuffer& output,
                     std::byte poison);
  double run_guarded(const TrialSpec& trial, const KernelRef& kernel, GuardedBuffer& output);
  WorkerReply check_and_time(const TrialSpec& trial);
  Contender prepare(const TrialSpec& trial, const KernelRef& kernel);
  double time(Contender& contender, int64_t repeats);
  WorkerReply time_in_turns(const TrialSpec& trial, double checked_ms);

  runtime::ThreadPool pool_;
  WeightPool weights_;
  std::map<uint64_t, runtime::Library> libraries_;
  Recent<GuardedBuffer> cache_;  ///< Inputs and right outputs.
  Recent<GuardedBuffer> packings_;
  GuardedBuffer output_, workspace_;
  GuardedScratch scratch_;
};

}  // namespace nt
