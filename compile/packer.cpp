#include "compile/packer.hpp"

#include <utility>

#include "graph/base/error.hpp"
#include "opsched/space/space.hpp"

namespace nt {
namespace {

/// Below this, interpreting takes less time than building.
constexpr double least_compiled_flops = 1e6;

Array aligned_bytes(int64_t count) { return Array(DType::f32, {count / 4 + runtime::buffer_alignment}); }

void* aligned_start(Array& block) {
  void* start = block.mutable_data();
  size_t room = block.byte_count();
  return std::align(runtime::buffer_alignment, 0, start, room);
}

}  // namespace

Array Packer::pack(const Task& packing, const Array& weights) {
  if (flop_count(packing) < least_compiled_flops || !can_build()) return interpret(packing, {weights});
  const std::string key = definition_hash(packing);
  if (!built_.contains(key)) built_.emplace(key, build(packing));
  const Code& code = built_.at(key);

  Array packed(packing.output().type, packing.output().shape);
  Array workspace = aligned_bytes(code.info.workspace_bytes), scratch = aligned_bytes(code.info.scratch_bytes);
  std::vector<void*> operands(code.inputs, const_cast<std::byte*>(weights.data()));
  operands.push_back(packed.mutable_data());
  for (const runtime::LoadedPhase& phase : code.library->kernel(code.info)) {
    const int32_t status =
        phase.function(operands.data(), aligned_start(workspace), aligned_start(scratch), 0, phase.items);
    ensure(status == runtime::kernel_ok, "the packing of weights read out of range");
  }
  return packed;
}

bool Packer::can_build() {
  try {
    if (!std::exchange(asked_, true)) host_ = builder_.describe_target("cpu");
  } catch (const InputError&) {
    // A build without LLVM, or a CPU that is too old for it: the interpreter does the work.
  }
  return host_.has_value();
}

Packer::Code Packer::build(Task packing) {
  packing.inputs[0].constant = false;  // So that its own schedule packs nothing.
  const Target& host = *host_;
  const ScheduleSpace space(packing, host);
  const Schedule schedule = space.default_schedule(1);
  const BuiltBatch batch = builder_.build({{&packing, schedule}}, host);
  if (!batch.kernels[0].error.empty()) throw Failure("cannot build the packing of weights: " + batch.kernels[0].error);
  return {std::make_unique<runtime::Library>(batch.library), batch.kernels[0].info,
          std::get<Plan>(space.plan(schedule)).operands().size()};
}

}  // namespace nt
