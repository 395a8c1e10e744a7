#include "opsched/cpu/llvm/tile_registers.hpp"

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

namespace nt::cpu {

void configure_tiles(llvm::IRBuilder<>& builder) {
  // The layout that LDTILECFG reads: a palette, then each tile's bytes in a row, and then each tile's rows.
  constexpr int tile_count = 8, row_bytes = 64, first_row_bytes = 16, first_rows = 48;
  std::array<uint8_t, 64> shapes{1};
  for (int tile = 0; tile < tile_count; ++tile) {
    shapes[first_row_bytes + 2 * tile] = row_bytes;
    shapes[first_rows + tile] = tile_rows;
  }
  llvm::Constant* bytes = llvm::ConstantDataArray::get(builder.getContext(), shapes);
  auto* table = new llvm::GlobalVariable(*builder.GetInsertBlock()->getModule(), bytes->getType(), true,
                                         llvm::GlobalValue::PrivateLinkage, bytes, "tile_shapes");
  builder.CreateIntrinsic(llvm::Intrinsic::x86_ldtilecfg, {}, {table});
}

void release_tiles(llvm::IRBuilder<>& builder) { builder.CreateIntrinsic(llvm::Intrinsic::x86_tilerelease, {}, {}); }

llvm::Value* emit_tile_instruction(llvm::IRBuilder<>& builder, const Instruction& instruction, llvm::Value* pointer,
                                   int element_bytes) {
  using namespace llvm::Intrinsic;
  const auto tile = [&](int which) { return builder.getInt8(instruction.tiles[which]); };
  if (instruction.kind == Instruction::Kind::tile_zero) return builder.CreateIntrinsic(x86_tilezero, {}, {tile(0)});
  if (instruction.kind == Instruction::Kind::tile_dot) {
    const ID product = instruction.dot.kind == Dot::Kind::tdpbusd ? x86_tdpbusd : x86_tdpbf16ps;
    return builder.CreateIntrinsic(product, {}, {tile(0), tile(1), tile(2)});
  }
  const ID move = instruction.kind == Instruction::Kind::tile_load ? x86_tileloadd64 : x86_tilestored64;
  return builder.CreateIntrinsic(move, {},
                                 {tile(0), pointer, builder.getInt64(instruction.access.lane_stride * element_bytes)});
}

}  // namespace nt::cpu
