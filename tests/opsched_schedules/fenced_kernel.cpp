#include "tests/opsched_schedules/fenced_kernel.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "runtime/pages.hpp"

namespace nt::testing {

int32_t run_fenced(const runtime::Library& library, const runtime::KernelInfo& info, const std::vector<Operand>& wanted,
                   const Inputs& inputs, std::string& output, bool fence_at_end) {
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
  const auto add = [&](const std::string& memory) {
    operands.push_back(std::memcpy(fenced(std::ssize(memory)), memory.data(), memory.size()));
  };
  for (const Operand& operand : wanted) add(operand_memory(operand, inputs));
  add(output);
  void* workspace = fenced(info.workspace_bytes);
  void* scratch = fenced(info.scratch_bytes);
  int32_t status = runtime::kernel_ok;
  size_t number = 0;
  for (const runtime::LoadedPhase& phase : library.kernel(info)) {
    const int64_t items =
        info.phase_counts.empty() ? phase.items : info.phase_counts[number++].evaluate(inputs.back().integers());
    // Backwards and with fresh scratch, as items may run in any order on any thread.
    for (int64_t end = items; end > 0; end -= 2) {
      std::memset(scratch, poison, info.scratch_bytes);
      status |= phase.function(operands.data(), workspace, scratch, std::max<int64_t>(end - 2, 0), end);
    }
  }
  std::memcpy(output.data(), operands.back(), output.size());
  return status;
}

}  // namespace nt::testing
