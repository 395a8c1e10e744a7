// The loop IR's types and primitive operations in LLVM IR.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <vector>

#include "graph/expr/expr.hpp"

namespace nt::cpu {

/// A boolean is an i1 in registers and an i8 in memory. Half-precision types are their bits.
llvm::Type* register_type(llvm::LLVMContext& context, DType type, int lanes);
llvm::Type* memory_type(llvm::LLVMContext& context, DType type, int lanes);
/// `constant` in every lane of `type`.
llvm::Constant* make_constant(llvm::Type* type, const Expr& constant);

/// `from` is the type of the last operand, and `to` that of the result.
llvm::Value* emit_operation(llvm::IRBuilder<>& builder, Op op, DType from, DType to,
                            const std::vector<llvm::Value*>& args);

}  // namespace nt::cpu
