// Dot products in LLVM IR.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "opsched/cpu/plan/dots.hpp"

namespace nt::cpu {

/// A vector with a group of narrow values for each lane of the sums.
struct Groups {
  llvm::Value* values = nullptr;
  DType type = DType::u8;
};

/// Adds the products of each lane's groups to its sum. No instruction takes a vector of more than `vector_bytes`.
llvm::Value* emit_dot(llvm::IRBuilder<>& builder, const Dot& dot, int vector_bytes, llvm::Value* sums, Groups a,
                      Groups b);

}  // namespace nt::cpu
