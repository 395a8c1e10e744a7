#include "opsched/measure/candidates.hpp"

#include <deque>

namespace nt {
namespace {

/// Each keeps its batch's library alive, so this bounds some tens of megabytes.
constexpr int64_t kept_packers = 256;

void fail(Candidate& candidate, const BuiltKernel& built, const std::string& prefix) {
  candidate = {built.timed_out ? Outcome::build_timeout : Outcome::build_error, prefix + built.error};
}

/// A worker runs a kernel at one size only.
runtime::KernelInfo with_typical_items(runtime::KernelInfo info, const Task& task) {
  if (info.phase_counts.empty()) return info;
  std::vector<int64_t> sizes;
  for (const Dimension& dimension : dimensions_of(task)) {
    sizes.resize(dimension.slot);
    sizes.push_back(dimension.typical);
  }
  for (size_t i = 0; i < info.phase_counts.size(); ++i) info.phase_items[i] = info.phase_counts[i].evaluate(sizes);
  info.phase_counts.clear();
  return info;
}

}  // namespace

struct CandidateBuilder::Batch {
  std::vector<BuildJob> jobs;
  std::deque<Task> packings;
  std::map<std::string, Packer> packers;  ///< All that this batch needs.
  std::map<std::string, size_t> packer_jobs;
};

CandidateBuilder::CandidateBuilder(Builder& builder, Target target, int threads)
    : builder_(builder), target_(std::move(target)), threads_(threads), packers_(kept_packers) {}

OperandRef CandidateBuilder::describe(const Operand& operand, Batch& batch) {
  OperandRef ref{operand.input, capacity_of(operand.tensor.shape) * byte_size(operand.tensor.type)};
  if (!operand.packing) return ref;
  Task packing = *operand.packing;
  packing.inputs[0].constant = false;  // So that its own schedule packs nothing.
  ref.packing_key = definition_hash(packing);
  if (batch.packers.contains(ref.packing_key)) return ref;
  if (const std::scoped_lock lock(packers_mutex_); const Packer* kept = packers_.find(ref.packing_key)) {
    batch.packers[ref.packing_key] = *kept;
    return ref;
  }
  const ScheduleSpace space(packing, target_);
  const Schedule schedule = space.default_schedule(threads_);
  batch.packers[ref.packing_key].operands = static_cast<int>(std::get<Plan>(space.plan(schedule)).operands().size());
  batch.packer_jobs[ref.packing_key] = batch.jobs.size();
  batch.jobs.push_back({&batch.packings.emplace_back(std::move(packing)), schedule});
  return ref;
}

std::vector<Candidate> CandidateBuilder::build(const Task& task, const ScheduleSpace& space,
                                               const std::vector<Schedule>& schedules) {
  std::vector<Candidate> candidates(schedules.size());
  Batch batch;
  for (const Schedule& schedule : schedules) batch.jobs.push_back({&task, schedule});
  for (size_t i = 0; i < schedules.size(); ++i) {
    // The builder reports a refusal, like any other cause.
    const std::variant<Plan, Refusal> plan = space.plan(schedules[i]);
    if (!std::holds_alternative<Plan>(plan)) continue;
    for (const Operand& operand : std::get<Plan>(plan).operands()) {
      candidates[i].kernel.operands.push_back(describe(operand, batch));
    }
  }

  BuiltBatch built = builder_.build(batch.jobs, target_);
  const auto library = std::make_shared<const CodeLibrary>(std::move(built.library));
  for (const auto& [key, job] : batch.packer_jobs) {
    Packer& packer = batch.packers[key];
    packer.built = built.kernels[job];
    packer.library = library;
    const std::scoped_lock lock(packers_mutex_);
    if (packer.built.error.empty()) packers_.put(key, packer);
  }

  const auto complete = [&](Candidate& candidate, const BuiltKernel& kernel) {
    if (!kernel.error.empty()) return fail(candidate, kernel, "");
    candidate.fingerprint = kernel.fingerprint;
    candidate.kernel.code = {library->id, with_typical_items(kernel.info, task)};
    candidate.libraries = {library};
    candidate.spilled_bytes = kernel.spilled_bytes;
    for (OperandRef& operand : candidate.kernel.operands) {
      if (operand.packing_key.empty()) continue;
      const Packer& packer = batch.packers[operand.packing_key];
      if (!packer.built.error.empty()) return fail(candidate, packer.built, "the packing of its weights: ");
      operand.packing = {packer.library->id, packer.built.info};
      operand.packing_operands = packer.operands;
      candidate.libraries.push_back(packer.library);
    }
  };
  for (size_t i = 0; i < schedules.size(); ++i) complete(candidates[i], built.kernels[i]);
  return candidates;
}

}  // namespace nt
