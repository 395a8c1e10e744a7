// AMX's tile instructions in LLVM IR. The lowering numbers the registers itself, and all have one shape.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "opsched/cpu/lower/program.hpp"

namespace nt::cpu {

/// A function that uses tiles starts with the first and ends with the second, since its caller may shape them
/// otherwise.
void configure_tiles(llvm::IRBuilder<>& builder);
void release_tiles(llvm::IRBuilder<>& builder);

/// For a load or a store, `pointer` is the first row and `element_bytes` the size of its elements.
llvm::Value* emit_tile_instruction(llvm::IRBuilder<>& builder, const Instruction& instruction, llvm::Value* pointer,
                                   int element_bytes);

}  // namespace nt::cpu
