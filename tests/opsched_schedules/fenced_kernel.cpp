#include "tests/opsched_schedules/fenced_kernel.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "runtime/pages.hpp"

namespace nt {

KernelResult run_fenced(const runtime::Library& library, const runtime::KernelInfo& info, const cpu::Plan& plan,
                        const std::vector<Array>& inputs, bool fence_at_end) {
  constexpr int poison = 0xff;
  const int64_t page = sysconf(_SC_PAGESIZE);
  std::vector<runtime::Pages> mappings;
  const auto fenced = [&](int64_t bytes) {
    const int64_t usable = round_up(bytes, page);
    std::byte* start = mappings.emplace_back(runtime::Pages::small(usable + 2 * page)).data() + page;
    mprotect(start - page, page, PROT_NONE);
    mprotect(start + usable, page, PROT_NONE);
    std::memset(start, poison, usable);
    return fence_at_end ? start + usable - bytes : start;
  };
  std::vector<void*> operands;
  for (const Operand& operand : plan.operands) {
    const Array value = operand.packing ? interpret(*operand.packing, {inputs[operand.input]}) : inputs[operand.input];
    operands.push_back(std::memcpy(fenced(value.byte_count()), value.data(), value.byte_count()));
  }
  KernelResult result{Array(plan.stages.back().tensor.type, plan.stages.back().tensor.shape)};
  operands.push_back(fenced(result.output.byte_count()));
  void* workspace = fenced(info.workspace_bytes);
  void* scratch = fenced(info.scratch_bytes);
  for (const runtime::LoadedPhase& phase : library.kernel(info)) {
    // Backwards and with fresh scratch, as items may run in any order on any thread.
    for (int64_t end = phase.items; end > 0; end -= 2) {
      std::memset(scratch, poison, info.scratch_bytes);
      result.status |= phase.function(operands.data(), workspace, scratch, std::max<int64_t>(end - 2, 0), end);
    }
  }
  std::memcpy(result.output.mutable_data(), operands.back(), result.output.byte_count());
  return result;
}

}  // namespace nt
