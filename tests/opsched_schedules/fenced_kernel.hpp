// Runs a built kernel so that any stray access faults, and any element that it skips shows.
#pragma once

#include "opsched/cpu/plan/plan.hpp"
#include "runtime/cpu/library.hpp"

namespace nt {

struct KernelResult {
  Array output;
  int32_t status = runtime::kernel_ok;
};

/// Every buffer touches an unreadable page: at its end, or else at its start.
KernelResult run_fenced(const runtime::Library& library, const runtime::KernelInfo& info, const cpu::Plan& plan,
                        const std::vector<Array>& inputs, bool fence_at_end);

}  // namespace nt
