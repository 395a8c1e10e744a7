// Runs a built kernel so that any stray access faults, and any element that it skips shows.
#pragma once

#include "runtime/cpu/library.hpp"
#include "tests/opsched_schedules/sized_runs.hpp"

namespace nt::testing {

/// Every buffer touches an unreadable page: right after its last element in use, or else at its start. `output` is the
/// output's memory, before and after. Gives the kernel's status.
int32_t run_fenced(const runtime::Library& library, const runtime::KernelInfo& info, const std::vector<Operand>& wanted,
                   const Inputs& inputs, std::string& output, bool fence_at_end);

}  // namespace nt::testing
