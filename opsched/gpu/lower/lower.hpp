// The one lowering for GPUs, from a plan to what each thread does.
#pragma once

#include "opsched/gpu/lower/program.hpp"
#include "opsched/gpu/plan/plan.hpp"
#include "runtime/cpu/kernel.hpp"

namespace nt::gpu {

Program lower(const Plan& plan);

/// The program as people read it.
std::string to_string(const Program& program);
runtime::KernelInfo kernel_info(const Program& program, const std::string& symbol);

}  // namespace nt::gpu
