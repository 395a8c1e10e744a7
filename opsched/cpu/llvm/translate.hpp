// The loop IR as LLVM IR.
#pragma once

#include <llvm/IR/Module.h>

#include <string>

#include "opsched/cpu/lower/program.hpp"

namespace nt::cpu {

/// Adds a runtime::PhaseFunction for each phase. Accumulators are left as stack slots.
void translate(const Program& program, const Target& target, const std::string& symbol, llvm::Module& module);

}  // namespace nt::cpu
