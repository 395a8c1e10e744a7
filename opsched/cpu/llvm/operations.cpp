#include "opsched/cpu/llvm/operations.hpp"

#include "graph/base/error.hpp"
#include "graph/expr/arithmetic.hpp"
#include "graph/expr/narrow.hpp"

namespace nt::cpu {
namespace {

using llvm::Value;
using Builder = llvm::IRBuilder<>;
namespace intrinsic = llvm::Intrinsic;

bool is_number(Value* value) {
  auto* constant = llvm::dyn_cast<llvm::Constant>(value);
  return constant != nullptr && !constant->isNaN();
}

/// A comparison and a select give their second operand when either is NaN, as x86's min and max do. So a clamp to a
/// constant, such as ReLU, is one instruction.
Value* float_extreme(Builder& builder, Op op, Value* a, Value* b) {
  if (is_number(b)) std::swap(a, b);
  Value* result = builder.CreateSelect(op == Op::max ? builder.CreateFCmpOGT(a, b) : builder.CreateFCmpOLT(a, b), a, b);
  return is_number(a) ? result : builder.CreateSelect(builder.CreateFCmpUNO(a, a), a, result);
}

Value* float_operation(Builder& builder, Op op, const std::vector<Value*>& args) {
  Value* a = args[0];
  Value* b = args[args.size() / 2];
  switch (op) {
    case Op::neg: return builder.CreateFNeg(a);
    case Op::abs: return builder.CreateUnaryIntrinsic(intrinsic::fabs, a);
    case Op::sqrt: return builder.CreateUnaryIntrinsic(intrinsic::sqrt, a);
    case Op::floor: return builder.CreateUnaryIntrinsic(intrinsic::floor, a);
    case Op::ceil: return builder.CreateUnaryIntrinsic(intrinsic::ceil, a);
    case Op::round: return builder.CreateUnaryIntrinsic(intrinsic::roundeven, a);
    case Op::add: return builder.CreateFAdd(a, b);
    case Op::sub: return builder.CreateFSub(a, b);
    case Op::mul: return builder.CreateFMul(a, b);
    case Op::div: return builder.CreateFDiv(a, b);
    case Op::fma: return builder.CreateIntrinsic(intrinsic::fmuladd, {a->getType()}, args);
    case Op::min:
    case Op::max: return float_extreme(builder, op, a, b);
    case Op::eq: return builder.CreateFCmpOEQ(a, b);
    case Op::ne: return builder.CreateFCmpUNE(a, b);
    case Op::lt: return builder.CreateFCmpOLT(a, b);
    case Op::le: return builder.CreateFCmpOLE(a, b);
    default: throw InternalError("a float operation was not expanded");
  }
}

/// Hardware traps on a divisor of 0, and on the most negative number over -1.
Value* divide(Builder& builder, Op op, bool is_signed, Value* a, Value* b) {
  Value* zero = llvm::Constant::getNullValue(a->getType());
  Value* by_zero = builder.CreateICmpEQ(b, zero);
  Value* by_minus_one = builder.CreateICmpEQ(b, llvm::Constant::getAllOnesValue(a->getType()));
  Value* unsafe = is_signed ? builder.CreateOr(by_zero, by_minus_one) : by_zero;
  Value* divisor = builder.CreateSelect(unsafe, llvm::ConstantInt::get(a->getType(), 1), b);
  if (op == Op::rem) return is_signed ? builder.CreateSRem(a, divisor) : builder.CreateURem(a, divisor);
  Value* quotient = is_signed ? builder.CreateSelect(by_minus_one, builder.CreateNeg(a), builder.CreateSDiv(a, divisor))
                              : builder.CreateUDiv(a, divisor);
  return builder.CreateSelect(by_zero, zero, quotient);
}

Value* shift(Builder& builder, Op op, bool is_signed, Value* a, Value* b) {
  Value* largest = llvm::ConstantInt::get(a->getType(), a->getType()->getScalarSizeInBits() - 1);
  Value* fits = builder.CreateICmpULE(b, largest);
  Value* count = builder.CreateSelect(fits, b, largest);
  if (op == Op::shift_right && is_signed) return builder.CreateAShr(a, count);
  Value* shifted = op == Op::shift_left ? builder.CreateShl(a, count) : builder.CreateLShr(a, count);
  return builder.CreateSelect(fits, shifted, llvm::Constant::getNullValue(a->getType()));
}

Value* integer_operation(Builder& builder, Op op, bool is_signed, const std::vector<Value*>& args) {
  Value* a = args[0];
  Value* b = args[args.size() / 2];
  switch (op) {
    case Op::neg: return builder.CreateNeg(a);
    case Op::abs: return is_signed ? builder.CreateBinaryIntrinsic(intrinsic::abs, a, builder.getFalse()) : a;
    case Op::bit_not: return builder.CreateNot(a);
    case Op::add: return builder.CreateAdd(a, b);
    case Op::sub: return builder.CreateSub(a, b);
    case Op::mul: return builder.CreateMul(a, b);
    case Op::fma: return builder.CreateAdd(builder.CreateMul(a, b), args[2]);
    case Op::div:
    case Op::rem: return divide(builder, op, is_signed, a, b);
    case Op::min: return builder.CreateBinaryIntrinsic(is_signed ? intrinsic::smin : intrinsic::umin, a, b);
    case Op::max: return builder.CreateBinaryIntrinsic(is_signed ? intrinsic::smax : intrinsic::umax, a, b);
    case Op::bit_and: return builder.CreateAnd(a, b);
    case Op::bit_or: return builder.CreateOr(a, b);
    case Op::bit_xor: return builder.CreateXor(a, b);
    case Op::shift_left:
    case Op::shift_right: return shift(builder, op, is_signed, a, b);
    case Op::eq: return builder.CreateICmpEQ(a, b);
    case Op::ne: return builder.CreateICmpNE(a, b);
    case Op::lt: return is_signed ? builder.CreateICmpSLT(a, b) : builder.CreateICmpULT(a, b);
    case Op::le: return is_signed ? builder.CreateICmpSLE(a, b) : builder.CreateICmpULE(a, b);
    default: throw InternalError("not an integer operation");
  }
}

/// LLVM 19 converts a vector with saturation one lane at a time. These few selects take all lanes at once.
Value* saturating_conversion(Builder& builder, DType to, llvm::Type* type, Value* value) {
  const auto real = [&](int64_t whole) { return llvm::ConstantFP::get(value->getType(), static_cast<double>(whole)); };
  const Range range = range_of(to);
  Value* raised = builder.CreateSelect(builder.CreateFCmpOGT(value, real(range.min)), value, real(range.min));
  Value* whole = builder.CreateTrunc(builder.CreateFPToSI(raised, type->getWithNewBitWidth(32)), type);
  whole = builder.CreateSelect(builder.CreateFCmpOGE(value, real(range.max)), llvm::ConstantInt::get(type, range.max),
                               whole);
  return builder.CreateSelect(builder.CreateFCmpUNO(value, value), llvm::Constant::getNullValue(type), whole);
}

Value* convert(Builder& builder, DType from, DType to, llvm::Type* type, Value* value) {
  if (to == DType::boolean) {
    Value* zero = llvm::Constant::getNullValue(value->getType());
    return is_float(from) ? builder.CreateFCmpUNE(value, zero) : builder.CreateICmpNE(value, zero);
  }
  if (from == DType::f16) value = builder.CreateBitCast(value, value->getType()->getWithNewType(builder.getHalfTy()));
  if (is_float(from) && is_float(to)) return builder.CreateFPCast(value, type);
  if (is_float(from) && (byte_size(to) < 4 || to == DType::i32)) return saturating_conversion(builder, to, type, value);
  if (is_float(from)) {
    const auto saturating = is_signed_integer(to) ? intrinsic::fptosi_sat : intrinsic::fptoui_sat;
    return builder.CreateIntrinsic(saturating, {type, value->getType()}, {value});
  }
  if (!is_float(to)) return builder.CreateIntCast(value, type, is_signed_integer(from));
  return is_signed_integer(from) ? builder.CreateSIToFP(value, type) : builder.CreateUIToFP(value, type);
}

}  // namespace

llvm::Type* memory_type(llvm::LLVMContext& context, DType type, int lanes) {
  llvm::Type* element = type == DType::f32   ? llvm::Type::getFloatTy(context)
                        : type == DType::f64 ? llvm::Type::getDoubleTy(context)
                                             : llvm::Type::getIntNTy(context, 8 * byte_size(type));
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

llvm::Type* register_type(llvm::LLVMContext& context, DType type, int lanes) {
  llvm::Type* stored = memory_type(context, type, lanes);
  return type == DType::boolean ? stored->getWithNewBitWidth(1) : stored;
}

llvm::Constant* make_constant(llvm::Type* type, const Expr& constant) {
  if (is_half(constant.type())) return llvm::ConstantInt::get(type, real_to_bits(constant.type(), constant->real));
  if (is_float(constant.type())) return llvm::ConstantFP::get(type, constant->real);
  return llvm::ConstantInt::get(type, constant->integer, is_signed_integer(constant.type()));
}

Value* emit_operation(Builder& builder, Op op, DType from, DType to, const std::vector<Value*>& args) {
  if (op == Op::select) return builder.CreateSelect(args[0], args[1], args[2]);
  if (op == Op::cast || op == Op::bitcast) {
    llvm::Type* type = args[0]->getType()->getWithNewType(register_type(builder.getContext(), to, 1));
    return op == Op::cast ? convert(builder, from, to, type, args[0]) : builder.CreateBitCast(args[0], type);
  }
  return is_float(from) ? float_operation(builder, op, args)
                        : integer_operation(builder, op, is_signed_integer(from), args);
}

}  // namespace nt::cpu
