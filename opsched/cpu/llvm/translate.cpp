#include "opsched/cpu/llvm/translate.hpp"

#include <llvm/Analysis/VectorUtils.h>

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "graph/base/error.hpp"
#include "opsched/cpu/llvm/addresses.hpp"
#include "opsched/cpu/llvm/dot_products.hpp"
#include "opsched/cpu/llvm/operations.hpp"
#include "opsched/cpu/llvm/tile_registers.hpp"
#include "runtime/cpu/kernel.hpp"

namespace nt::cpu {
namespace {

using llvm::BasicBlock;
using llvm::Value;
using Kind = Instruction::Kind;

class PhaseTranslator {
 public:
  PhaseTranslator(const Program& program, const Target& target, llvm::Function& function)
      : program_(program),
        target_(target),
        function_(function),
        context_(function.getContext()),
        builder_(new_block()),
        addresses_(builder_) {}

  void run(const Phase& phase) {
    values_.resize(phase.value_count);
    types_.resize(phase.value_count);
    for (const Buffer& buffer : program_.buffers) bases_.push_back(base_of(buffer));
    if (program_.sizes >= 0) addresses_.set_sizes(bases_[program_.sizes]);
    status_ = stack_slot(builder_.getInt32Ty());
    builder_.CreateStore(builder_.getInt32(runtime::kernel_ok), status_);
    Value* begin = function_.getArg(3);
    Value* end = function_.getArg(4);
    if (program_.uses_tile_registers) configure_tiles(builder_);
    branch(builder_.CreateICmpSLT(begin, end), [&] { loop(phase.item, begin, end, phase.body); }, [] {});
    if (program_.uses_tile_registers) release_tiles(builder_);
    builder_.CreateRet(builder_.CreateLoad(builder_.getInt32Ty(), status_));
  }

  void operator()(const For& node) { loop(node.var, builder_.getInt64(0), addresses_.index(node.count), node.body); }

  void operator()(const If& node) {
    branch(addresses_.test(node.conditions), [&] { block(node.then); }, [&] { block(node.otherwise); });
  }

  void operator()(const Clamp& node) {
    Value* value = addresses_.index(node.value);
    const Range range = node.value.range();
    if (range.min < 0) value = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, value, builder_.getInt64(0));
    if (range.max >= node.var.extent) {
      value = builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, value, builder_.getInt64(node.var.extent - 1));
    }
    addresses_.define(node.var, value);
  }

  void operator()(const Check& node) {
    Value* valid = builder_.CreateICmpULT(values_[node.value], builder_.getInt64(node.var.extent));
    addresses_.define(node.var, builder_.CreateSelect(valid, values_[node.value], builder_.getInt64(0)));
    Value* status = builder_.CreateLoad(builder_.getInt32Ty(), status_);
    Value* failed = builder_.getInt32(runtime::kernel_index_out_of_range);
    builder_.CreateStore(builder_.CreateSelect(valid, status, failed), status_);
  }

  void operator()(const Instruction& instruction) {
    values_[instruction.result] = translate(instruction);
    types_[instruction.result] = instruction.type;
  }

 private:
  BasicBlock* new_block() { return BasicBlock::Create(context_, "", &function_); }

  Value* stack_slot(llvm::Type* type) {
    BasicBlock& entry = function_.getEntryBlock();
    return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
  }

  Value* base_of(const Buffer& buffer) {
    if (buffer.home == Buffer::Home::workspace || buffer.home == Buffer::Home::scratch) {
      Value* start = function_.getArg(buffer.home == Buffer::Home::workspace ? 1 : 2);
      return builder_.CreateConstGEP1_64(builder_.getInt8Ty(), start, buffer.position, buffer.name);
    }
    Value* slot = builder_.CreateConstGEP1_64(builder_.getPtrTy(), function_.getArg(0), buffer.position);
    return builder_.CreateLoad(builder_.getPtrTy(), slot, buffer.name);
  }

  void block(const Block& statements) {
    for (const Statement& statement : statements) std::visit(*this, statement.node);
  }

  void loop(const Var& var, Value* begin, Value* end, const Block& statements) {
    BasicBlock* before = builder_.GetInsertBlock();
    BasicBlock* body = new_block();
    builder_.CreateBr(body);
    builder_.SetInsertPoint(body);
    llvm::PHINode* counter = builder_.CreatePHI(builder_.getInt64Ty(), 2);
    counter->addIncoming(begin, before);
    addresses_.enter(before);
    addresses_.define(var, counter);
    block(statements);
    addresses_.leave();
    Value* next = builder_.CreateAdd(counter, builder_.getInt64(1), "", true, true);
    counter->addIncoming(next, builder_.GetInsertBlock());
    BasicBlock* after = new_block();
    builder_.CreateCondBr(builder_.CreateICmpNE(next, end), body, after);
    builder_.SetInsertPoint(after);
  }

  void branch(Value* condition, const std::function<void()>& then, const std::function<void()>& otherwise) {
    BasicBlock* before = builder_.GetInsertBlock();
    const std::array starts{new_block(), new_block()};
    BasicBlock* after = new_block();
    builder_.CreateCondBr(condition, starts[0], starts[1]);
    for (BasicBlock* start : starts) {
      builder_.SetInsertPoint(start);
      addresses_.enter(before);
      start == starts[0] ? then() : otherwise();
      addresses_.leave();
      builder_.CreateBr(after);
    }
    builder_.SetInsertPoint(after);
  }

  Value* translate(const Instruction& instruction) {
    const int lanes = instruction.lanes;
    llvm::Type* type = register_type(context_, instruction.type, lanes);
    std::vector<Value*> args;
    for (const ValueId arg : instruction.args) args.push_back(values_[arg]);
    switch (instruction.kind) {
      case Kind::constant: return make_constant(type, instruction.constant);
      case Kind::index: return ramp(instruction.access.address, instruction.access.lane_stride, lanes);
      case Kind::test: return mask(instruction.access.guards, lanes, lanes);
      case Kind::operate:
        return emit_operation(builder_, instruction.op, types_[instruction.args.back()], instruction.type, args);
      case Kind::dot:
        return emit_dot(builder_, instruction.dot, widest_integers(), args[0], {args[1], types_[instruction.args[1]]},
                        {args[2], types_[instruction.args[2]]});
      case Kind::broadcast: return broadcast(type, lanes, args[0]);
      case Kind::interleave:
        return builder_.CreateShuffleVector(llvm::concatenateVectors(builder_, args),
                                            llvm::createInterleaveMask(lanes / args.size(), args.size()));
      case Kind::assemble: {
        Value* vector = llvm::Constant::getNullValue(type);
        for (size_t i = 0; i < args.size(); ++i) vector = builder_.CreateInsertElement(vector, args[i], i);
        return vector;
      }
      case Kind::fold_lanes: return fold_lanes(instruction, args[0]);
      case Kind::load: {
        Value* value = load(instruction);
        return instruction.type == DType::boolean ? builder_.CreateIsNotNull(value) : value;
      }
      case Kind::store: return store(instruction, args[0]);
      case Kind::prefetch: return prefetch(instruction);
      case Kind::accumulator: {
        Value* slot = stack_slot(type);
        builder_.CreateStore(args[0], slot);
        return slot;
      }
      case Kind::tile_zero:
      case Kind::tile_dot: return emit_tile_instruction(builder_, instruction, nullptr, 0);
      case Kind::tile_load:
      case Kind::tile_store: {
        const Access& access = instruction.access;
        const DType element = program_.buffers[access.buffer].type;
        Value* first = addresses_.pointer(bases_[access.buffer], memory_type(context_, element, 1), access.address);
        return emit_tile_instruction(builder_, instruction, first, byte_size(element));
      }
      case Kind::read: return builder_.CreateLoad(type, args[0]);
      case Kind::assign: return builder_.CreateStore(args[1], args[0]);
    }
    throw InternalError("an instruction of no known kind");
  }

  /// In bytes.
  int widest_integers() const { return target_.has("avx512bw") ? 64 : target_.has("avx2") ? 32 : 16; }

  /// A group is repeated as one word.
  Value* broadcast(llvm::Type* type, int lanes, Value* value) {
    if (!value->getType()->isVectorTy()) return builder_.CreateVectorSplat(lanes, value);
    const uint64_t bits = value->getType()->getPrimitiveSizeInBits();
    Value* word = builder_.CreateBitCast(value, builder_.getIntNTy(bits));
    return builder_.CreateBitCast(builder_.CreateVectorSplat(type->getPrimitiveSizeInBits() / bits, word), type);
  }

  Value* ramp(const Index& first, int64_t stride, int lanes) {
    if (lanes == 1) return addresses_.index(first);
    std::vector<uint64_t> steps;
    for (int lane = 0; lane < lanes; ++lane) steps.push_back(lane * stride);
    Value* offsets = llvm::ConstantDataVector::get(context_, steps);
    return builder_.CreateAdd(builder_.CreateVectorSplat(lanes, addresses_.index(first)), offsets);
  }

  Value* mask(const std::vector<Condition>& guards, int active_lanes, int lanes) {
    if (lanes == 1) return addresses_.test(guards);
    const auto below = [&](const Index& first, int64_t stride, int64_t extent) {
      Value* values = ramp(first, stride, lanes);
      return builder_.CreateICmpULT(values, llvm::ConstantInt::get(values->getType(), extent));
    };
    Value* all = below(0, 1, active_lanes);
    std::vector<Condition> shared;
    for (const Condition& guard : guards) {
      if (guard.lane_stride == 0) {
        shared.push_back(guard);
      } else {
        all = builder_.CreateAnd(below(guard.index, guard.lane_stride, guard.extent), all);
      }
    }
    if (shared.empty()) return all;
    // A comparison stands for the "and". Given a splat of one bit, LLVM 19 for AVX2 loads the half of a split vector
    // that is wholly masked off as if it had no mask.
    llvm::Type* word = builder_.getInt32Ty();
    Value* off = builder_.CreateZExt(builder_.CreateNot(all), llvm::FixedVectorType::get(word, lanes));
    return builder_.CreateICmpSLT(
        off, builder_.CreateVectorSplat(lanes, builder_.CreateZExt(addresses_.test(shared), word)));
  }

  Value* fold_lanes(const Instruction& instruction, Value* vector) {
    for (int half = static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements()) / 2;
         half > 0; half /= 2) {
      std::vector<int> low(half);
      std::vector<int> high(half);
      std::iota(low.begin(), low.end(), 0);
      std::iota(high.begin(), high.end(), half);
      const std::vector halves{builder_.CreateShuffleVector(vector, low), builder_.CreateShuffleVector(vector, high)};
      vector = emit_operation(builder_, instruction.op, instruction.type, instruction.type, halves);
    }
    return builder_.CreateExtractElement(vector, uint64_t{0});
  }

  /// A constant array of `fill`, for guarded loads that fall outside their tensor to read.
  Value* padding(llvm::Type* element, const Expr& fill, int64_t count) {
    llvm::Constant* value = make_constant(element, fill);
    const uint64_t size = std::bit_ceil<uint64_t>(count);
    Value*& global = paddings_[{value, size}];
    if (global != nullptr) return global;
    auto* type = llvm::ArrayType::get(element, size);
    auto* array = new llvm::GlobalVariable(*function_.getParent(), type, true, llvm::GlobalValue::PrivateLinkage,
                                           llvm::ConstantArray::get(type, std::vector(size, value)), "padding");
    array->setAlignment(llvm::Align(runtime::buffer_alignment));
    return global = array;
  }

  /// Somewhere for guarded stores that fall outside their tensor to go.
  Value* sink(llvm::Type* element, int64_t count) {
    auto* type = llvm::ArrayType::get(element, std::bit_ceil<uint64_t>(count));
    Value*& slot = sinks_[type];
    if (slot != nullptr) return slot;
    slot = stack_slot(type);
    llvm::cast<llvm::AllocaInst>(slot)->setAlignment(llvm::Align(runtime::buffer_alignment));
    return slot;
  }

  /// One pointer, or a vector of them, and the lanes to touch; no mask means all.
  struct Location {
    Value* pointer;
    Value* mask;
  };

  /// A guard that all lanes share becomes a choice of pointer, which is cheaper than a mask on every target.
  Location locate(const Instruction& instruction) {
    const Access& access = instruction.access;
    const int lanes = instruction.lanes;
    llvm::Type* element = memory_type(context_, instruction.type, 1);
    Value* base = bases_[access.buffer];
    const bool contiguous = lanes == 1 || access.lane_stride == 1;
    if (!contiguous || access.guards.empty() || std::ranges::any_of(access.guards, &Condition::lane_stride)) {
      Value* pointer = addresses_.pointer(base, element, access.address);
      if (!contiguous) pointer = builder_.CreateGEP(element, pointer, ramp(0, access.lane_stride, lanes));
      const bool whole = contiguous && access.guards.empty() && access.active_lanes == lanes;
      return {pointer, whole ? nullptr : mask(access.guards, access.active_lanes, lanes)};
    }
    Value* pointer = addresses_.guarded_pointer(base, element, access, lanes, [&](int64_t count) {
      return instruction.kind == Kind::load ? padding(element, instruction.constant, count) : sink(element, count);
    });
    return {pointer, access.active_lanes == lanes ? nullptr : mask({}, access.active_lanes, lanes)};
  }

  /// LLVM 19 splits a vector that is wider than AVX2's registers, and may then load a part that is wholly masked off as
  /// if it had no mask. So where such parts are known, the others are loaded one by one.
  Value* masked_load(const Instruction& instruction, Value* pointer, Value* mask, Value* fill) {
    constexpr int register_bytes = 32;
    const llvm::Align align(byte_size(instruction.type));
    const int width = register_bytes / byte_size(instruction.type);
    const auto part_of = [&](Value* vector, int first) {
      return builder_.CreateShuffleVector(vector, llvm::createSequentialMask(first, width, 0));
    };
    std::vector<bool> used;
    for (int first = 0; first < instruction.lanes && width < instruction.lanes; first += width) {
      const bool is_off =
          llvm::isa<llvm::Constant>(mask) && llvm::cast<llvm::Constant>(part_of(mask, first))->isNullValue();
      used.push_back(first < instruction.access.active_lanes && !is_off);
    }
    if (std::ranges::count(used, false) == 0)
      return builder_.CreateMaskedLoad(fill->getType(), pointer, align, mask, fill);
    std::vector<Value*> parts;
    for (int first = 0; first < instruction.lanes; first += width) {
      Value*& part = parts.emplace_back(part_of(fill, first));
      if (!used[first / width]) continue;
      Value* start = builder_.CreateConstGEP1_64(fill->getType()->getScalarType(), pointer, first);
      part = builder_.CreateMaskedLoad(part->getType(), start, align, part_of(mask, first), part);
    }
    return llvm::concatenateVectors(builder_, parts);
  }

  Value* load(const Instruction& instruction) {
    llvm::Type* type = memory_type(context_, instruction.type, instruction.lanes);
    const llvm::Align align(byte_size(instruction.type));
    const auto [pointer, lanes] = locate(instruction);
    if (lanes != nullptr) {
      Value* fill = make_constant(type, instruction.constant);
      return pointer->getType()->isVectorTy() ? builder_.CreateMaskedGather(type, pointer, align, lanes, fill)
                                              : masked_load(instruction, pointer, lanes, fill);
    }
    // One group of a dot product is read as a word, since LLVM would widen so short a vector on ARM.
    const int bytes = instruction.lanes * byte_size(instruction.type);
    const bool is_group = instruction.lanes > 1 && bytes <= 4;
    llvm::LoadInst* value = builder_.CreateAlignedLoad(is_group ? builder_.getIntNTy(8 * bytes) : type, pointer, align);
    if (program_.buffers[instruction.access.buffer].home == Buffer::Home::input) {
      // No store of the kernel aliases an input.
      value->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(context_, {}));
    }
    return builder_.CreateBitCast(value, type);
  }

  Value* store(const Instruction& instruction, Value* value) {
    if (instruction.type == DType::boolean) {
      value = builder_.CreateZExt(value, memory_type(context_, instruction.type, instruction.lanes));
    }
    const llvm::Align align(byte_size(instruction.type));
    const auto [pointer, lanes] = locate(instruction);
    if (lanes == nullptr) return builder_.CreateAlignedStore(value, pointer, align);
    return pointer->getType()->isVectorTy() ? builder_.CreateMaskedScatter(value, pointer, align, lanes)
                                            : builder_.CreateMaskedStore(value, pointer, align, lanes);
  }

  Value* prefetch(const Instruction& instruction) {
    constexpr int read = 0;
    constexpr int second_level = 2;
    constexpr int data = 1;
    return builder_.CreateIntrinsic(llvm::Intrinsic::prefetch, {builder_.getPtrTy()},
                                    {locate(instruction).pointer, builder_.getInt32(read),
                                     builder_.getInt32(second_level), builder_.getInt32(data)});
  }

  const Program& program_;
  const Target& target_;
  llvm::Function& function_;
  llvm::LLVMContext& context_;
  llvm::IRBuilder<> builder_;
  Addresses addresses_;
  std::vector<Value*> bases_;
  std::vector<Value*> values_;
  std::vector<DType> types_;
  Value* status_ = nullptr;
  std::map<std::pair<llvm::Constant*, uint64_t>, Value*> paddings_;
  std::map<llvm::Type*, Value*> sinks_;
};

}  // namespace

void translate(const Program& program, const Target& target, const std::string& symbol, llvm::Module& module) {
  llvm::LLVMContext& context = module.getContext();
  llvm::Type* pointer = llvm::PointerType::get(context, 0);
  llvm::Type* count = llvm::Type::getInt64Ty(context);
  auto* type =
      llvm::FunctionType::get(llvm::Type::getInt32Ty(context), {pointer, pointer, pointer, count, count}, false);
  for (size_t i = 0; i < program.phases.size(); ++i) {
    auto* function =
        llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage, runtime::phase_symbol(symbol, i), module);
    for (unsigned arg = 0; arg < 3; ++arg) function->addParamAttr(arg, llvm::Attribute::NoAlias);
    function->setDoesNotThrow();
    PhaseTranslator(program, target, *function).run(program.phases[i]);
  }
}

}  // namespace nt::cpu
