// How a kernel's output and its times are judged, on any device.
#pragma once

#include <functional>

#include "opsched/measure/wire/protocol.hpp"

namespace nt {

/// Thrown to end a trial.
struct Verdict {
  WorkerReply::Status status;
  std::string error;
};

/// Each throws its Verdict unless the condition holds. `buffer` names what the guards lie around.
void require_unwritten(bool guards_are_intact, const std::string& buffer);
void require_in_range(bool indices_were_valid);

/// Runs a kernel so many times, and gives the milliseconds of them all.
using Timer = std::function<double(int64_t repeats)>;

/// Does a request's work, and turns what it throws into the reply.
WorkerReply reply_to(const std::function<WorkerReply()>& work);

inline int64_t output_bytes(const TrialSpec& trial) {
  return trial.output_layout.span(trial.output_count) * element_bytes(trial.output_type);
}
/// Throws if part of the output was never written. A trial with samples needs no reference.
Mismatch judge_output(const TrialSpec& trial, const std::byte* output, const std::byte* reference);

/// Each function takes one sample, in milliseconds a run. The default schedule is timed alone.
WorkerReply time_in_turns(const TrialSpec& trial, const std::function<double()>& candidate,
                          const std::function<double()>& incumbent);

double ms_since(std::chrono::steady_clock::time_point start);

}  // namespace nt
