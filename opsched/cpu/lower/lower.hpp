// The one lowering, from a plan to loops.
#pragma once

#include <string>

#include "opsched/cpu/lower/program.hpp"
#include "opsched/cpu/plan/plan.hpp"
#include "runtime/cpu/kernel.hpp"

namespace nt::cpu {

Program lower(const Plan& plan);

/// The program as people read it.
std::string to_string(const Program& program);
/// Equal for programs that give the same code.
std::string fingerprint(const Program& program);
runtime::KernelInfo kernel_info(const Program& program, const std::string& symbol);

}  // namespace nt::cpu
