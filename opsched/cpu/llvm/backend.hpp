// Turns plans into machine code. Only nettune-builder links this, and with it LLVM and lld.
#pragma once

#include <string>
#include <vector>

#include "opsched/cpu/plan/plan.hpp"
#include "opsched/plan/code.hpp"

namespace nt::cpu {

/// Describes "cpu" (this machine) or "cpu:NAME". An unknown name is an InputError.
Target describe_target(const std::string& name);

/// The phases are exported as runtime::phase_symbol(symbol, i). Throws Failure.
KernelCode generate(const Plan& plan, const Target& target, const std::string& symbol, CodeForm form);

struct Linked {
  std::string library;  ///< A freestanding shared object; empty if the link failed.
  std::string error;
  bool can_link_again = true;  ///< If false, the process must be replaced.
};

/// Not for concurrent use.
Linked link_library(const std::vector<std::string>& objects);

}  // namespace nt::cpu
