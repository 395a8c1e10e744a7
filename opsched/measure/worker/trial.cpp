#include "opsched/measure/worker/trial.hpp"

#include <algorithm>
#include <cmath>

#include "opsched/measure/worker/judging.hpp"

namespace nt {
namespace {

using Clock = std::chrono::steady_clock;
using Status = WorkerReply::Status;

/// Holds the operands of a few dozen convolutions. Making one again costs some milliseconds.
constexpr int64_t cache_bytes = 384 << 20;
/// Few trials share a packing, and those mostly follow each other. Kept for longer, packings would fill any cache.
constexpr int64_t packings_bytes = 64 << 20, most_packings = 16;
/// Short kernels are repeated up to this, so that the clock and a stray interrupt do not decide a sample.
constexpr double least_sample_ms = 0.1;
constexpr double most_repeats = 2000;
/// Beside a run this long, cold caches do not show.
constexpr double needs_no_warming_ms = 50;

}  // namespace

TrialRunner::TrialRunner(int threads) : pool_(threads), cache_(cache_bytes), packings_(packings_bytes) {}

WorkerReply TrialRunner::answer(const WorkerRequest& request) {
  return reply_to([&]() -> WorkerReply {
    for (const uint64_t id : request.unload) libraries_.erase(id);
    for (size_t i = 0; i < request.load.size(); ++i) libraries_.try_emplace(request.load[i], request.libraries[i]);
    weights_.reserve(request.weight_bytes);
    if (request.trial.key.empty()) return {};
    const runtime::ThreadPool::Awake awake(pool_);
    return check_and_time(request.trial);
  });
}

runtime::LoadedKernel TrialRunner::load(const CodeRef& code) const {
  return libraries_.at(code.library).kernel(code.info);
}

GuardedBuffer TrialRunner::input(const TrialSpec& trial, int index) {
  const std::string name = trial.key + " input " + std::to_string(index);
  if (const GuardedBuffer* kept = cache_.find(name)) return *kept;
  const Recipe& recipe = trial.inputs.at(index);
  const GuardedBuffer buffer(recipe.count * element_bytes(recipe.type));
  generate(recipe, buffer.data());
  return cache_.put(name, buffer, buffer.footprint());
}

GuardedBuffer TrialRunner::operand(const TrialSpec& trial, const OperandRef& operand) {
  if (operand.packing_key.empty()) return input(trial, operand.input);
  const std::string name = trial.key + " input " + std::to_string(operand.input) + " as " + operand.packing_key;
  if (const GuardedBuffer* kept = packings_.find(name)) return *kept;
  GuardedBuffer packed(operand.bytes);
  run_guarded(operand.packing, std::vector(operand.packing_operands, input(trial, operand.input)), packed,
              poison_byte(NETTUNE_FLOAT32));
  return packings_.put(name, packed, std::max(packed.footprint(), packings_bytes / most_packings));
}

GuardedBuffer TrialRunner::reference_output(const TrialSpec& trial) {
  const std::string name = trial.key + " output";
  if (const GuardedBuffer* kept = cache_.find(name)) return *kept;
  GuardedBuffer output(output_bytes(trial));
  run_guarded(trial, trial.reference, output);
  return cache_.put(name, output, output.footprint());
}

double TrialRunner::run_guarded(const CodeRef& code, const std::vector<GuardedBuffer>& inputs, GuardedBuffer& output,
                                std::byte poison) {
  const runtime::LoadedKernel kernel = load(code);
  std::vector<void*> addresses;
  for (const GuardedBuffer& buffer : inputs) addresses.push_back(buffer.data());
  addresses.push_back(output.data());
  output.fill(poison);
  workspace_.resize(code.info.workspace_bytes);
  workspace_.fill(poison_byte(NETTUNE_FLOAT32));
  scratch_.prepare(pool_.size(), code.info.scratch_bytes);

  const Clock::time_point start = Clock::now();
  const int32_t status = pool_.run(kernel, addresses.data(), workspace_.data(), {scratch_.base(), scratch_.stride()});
  const double ms = ms_since(start);
  if (!output.guards_are_intact()) throw Verdict{Status::wrong_result, "it wrote outside its output"};
  if (!workspace_.guards_are_intact()) throw Verdict{Status::wrong_result, "it wrote outside its workspace"};
  if (!scratch_.guards_are_intact()) throw Verdict{Status::wrong_result, "it wrote outside its scratch"};
  if (status != runtime::kernel_ok) throw Verdict{Status::index_out_of_range, "an index was out of range"};
  return ms;
}

double TrialRunner::run_guarded(const TrialSpec& trial, const KernelRef& kernel, GuardedBuffer& output) {
  std::vector<GuardedBuffer> inputs;
  for (const OperandRef& each : kernel.operands) inputs.push_back(operand(trial, each));
  return run_guarded(kernel.code, inputs, output, poison_byte(trial.output_type));
}

WorkerReply TrialRunner::check_and_time(const TrialSpec& trial) {
  const bool is_default = !trial.samples.empty();
  const GuardedBuffer reference = is_default ? GuardedBuffer() : reference_output(trial);
  output_.resize(output_bytes(trial));
  const double ms = run_guarded(trial, trial.candidate, output_);
  Mismatch mismatch = judge_output(trial, output_.data(), is_default ? nullptr : reference.data());
  WorkerReply reply = time_in_turns(trial, ms);
  reply.mismatch = std::move(mismatch);
  return reply;
}

TrialRunner::Contender TrialRunner::prepare(const TrialSpec& trial, const KernelRef& kernel) {
  Contender contender{load(kernel.code), kernel.operands};
  int64_t cold_bytes = 0;
  for (const OperandRef& each : kernel.operands) {
    contender.buffers.push_back(each.cold ? GuardedBuffer() : operand(trial, each));
    contender.addresses.push_back(each.cold ? nullptr : contender.buffers.back().data());
    cold_bytes += each.cold ? each.bytes + runtime::buffer_alignment : 0;
  }
  contender.addresses.push_back(output_.data());
  weights_.reserve(cold_bytes);
  return contender;
}

double TrialRunner::time(Contender& contender, int64_t repeats) {
  const Clock::time_point start = Clock::now();
  for (int64_t run = 0; run < repeats; ++run) {
    for (size_t i = 0; i < contender.operands.size(); ++i) {
      if (contender.operands[i].cold) contender.addresses[i] = weights_.next_window(contender.operands[i].bytes);
    }
    if (pool_.run(contender.kernel, contender.addresses.data(), workspace_.data(),
                  {scratch_.base(), scratch_.stride()}) != runtime::kernel_ok) {
      throw Verdict{Status::index_out_of_range, "an index was out of range"};
    }
  }
  // The clock can be too coarse to see a tiny kernel, and a ratio needs a time above zero.
  return std::max(ms_since(start), 1e-6) / static_cast<double>(repeats);
}

WorkerReply TrialRunner::time_in_turns(const TrialSpec& trial, double checked_ms) {
  const bool paired = trial.samples.empty();
  Contender candidate = prepare(trial, trial.candidate);
  Contender incumbent = paired ? prepare(trial, trial.incumbent) : candidate;
  const runtime::KernelInfo &ours = trial.candidate.code.info, &theirs = paired ? trial.incumbent.code.info : ours;
  workspace_.resize(std::max(ours.workspace_bytes, theirs.workspace_bytes));
  scratch_.prepare(pool_.size(), std::max(ours.scratch_bytes, theirs.scratch_bytes));

  // The check has paged in the candidate's code. This does the same for the incumbent, and warms the inputs again.
  double typical_ms = checked_ms < needs_no_warming_ms ? time(incumbent, 1) : checked_ms;
  if (typical_ms < least_sample_ms) typical_ms = std::max(time(incumbent, 1), time(candidate, 1));
  const auto repeats = static_cast<int64_t>(std::min(std::ceil(least_sample_ms / typical_ms), most_repeats));
  return nt::time_in_turns(trial, [&] { return time(candidate, repeats); }, [&] { return time(incumbent, repeats); });
}

}  // namespace nt
