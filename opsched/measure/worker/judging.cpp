#include "opsched/measure/worker/judging.hpp"

#include <algorithm>
#include <cstring>

#include "opsched/measure/wire/median.hpp"
#include "runtime/error.hpp"

namespace nt {
namespace {

using Clock = std::chrono::steady_clock;
using Status = WorkerReply::Status;

/// A ratio beyond which a candidate cannot be the best, for timings of one, two, and three or more pairs.
constexpr double hopeless_ratio[] = {1.6, 1.3, 1.12};

bool is_enough(const Effort& effort, const std::vector<double>& ratios, double spent_ms) {
  const auto pairs = static_cast<int>(ratios.size());
  if (effort.may_drop && median(ratios) > hopeless_ratio[std::min(pairs, 3) - 1]) return true;
  return pairs >= effort.most_pairs || spent_ms >= effort.limit_ms ||
         (pairs >= effort.least_pairs && spent_ms >= effort.usual_ms);
}

Mismatch compare_samples(const TrialSpec& trial, const std::byte* output) {
  const size_t width = element_bytes(trial.output_type);
  if (trial.expected.size() != trial.samples.size() * width) throw Verdict{Status::error, "the samples are malformed"};
  std::vector<std::byte> actual, expected(trial.expected.size());
  std::memcpy(expected.data(), trial.expected.data(), expected.size());
  for (const int64_t position : trial.samples) {
    if (position < 0 || position >= trial.output_count) throw Verdict{Status::error, "a sample is outside the output"};
    actual.insert(actual.end(), output + position * width, output + (position + 1) * width);
  }
  Mismatch mismatch =
      find_mismatch(trial.output_type, actual.data(), expected.data(), std::ssize(trial.samples), trial.tolerance);
  for (Difference& difference : mismatch.differences) difference.position = trial.samples[difference.position];
  return mismatch;
}

}  // namespace

double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

void require_unwritten(bool guards_are_intact, const std::string& buffer) {
  if (!guards_are_intact) throw Verdict{Status::wrong_result, "it wrote outside its " + buffer};
}

void require_in_range(bool indices_were_valid) {
  if (!indices_were_valid) throw Verdict{Status::index_out_of_range, "an index was out of range"};
}

WorkerReply reply_to(const std::function<WorkerReply()>& work) {
  try {
    return work();
  } catch (const Verdict& verdict) {
    return {verdict.status, verdict.error};
  } catch (const runtime::Error& error) {
    return {error.status() == NETTUNE_DEVICE_ERROR ? Status::device_fault : Status::error, error.what()};
  } catch (const std::exception& error) {
    return {Status::error, error.what()};
  }
}

Mismatch judge_output(const TrialSpec& trial, const std::byte* output, const std::byte* reference) {
  const bool is_default = !trial.samples.empty();
  std::array<std::vector<std::byte>, 2> gathered;
  if (!trial.output_layout.shape.empty()) {
    output = (gathered[0] = gather_stored(trial.output_type, trial.output_layout, trial.output_count, output)).data();
    if (!is_default) {
      reference =
          (gathered[1] = gather_stored(trial.output_type, trial.output_layout, trial.output_count, reference)).data();
    }
  }
  if (const int64_t position = find_poison(trial.output_type, output, trial.output_count); position >= 0) {
    throw Verdict{Status::wrong_result,
                  "value number " + std::to_string(position) + " was never written, or came from memory that was not"};
  }
  Mismatch mismatch = is_default
                          ? compare_samples(trial, output)
                          : find_mismatch(trial.output_type, output, reference, trial.output_count, trial.tolerance);
  if (!mismatch.description.empty()) {
    mismatch.description.insert(0,
                                is_default ? "against the interpreter's samples, " : "against the default schedule, ");
  }
  return mismatch;
}

WorkerReply time_in_turns(const TrialSpec& trial, const std::function<double()>& candidate,
                          const std::function<double()>& incumbent) {
  const bool paired = trial.samples.empty();
  std::vector<double> times, incumbent_times, ratios;
  const Clock::time_point start = Clock::now();
  do {
    const bool incumbent_first = paired && ratios.size() % 2 == 1;
    if (incumbent_first) incumbent_times.push_back(incumbent());
    times.push_back(candidate());
    if (paired && !incumbent_first) incumbent_times.push_back(incumbent());
    ratios.push_back(paired ? times.back() / incumbent_times.back() : 1);
  } while (!is_enough(trial.effort, ratios, ms_since(start)));
  return {Status::ok,     {},
          median(times),  paired ? median(incumbent_times) : 0,
          median(ratios), static_cast<int>(ratios.size())};
}

}  // namespace nt
