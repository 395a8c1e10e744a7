#include "opsched/cpu/llvm/dot_products.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <algorithm>
#include <array>
#include <bit>

#include "graph/base/error.hpp"

namespace nt::cpu {
namespace {

using llvm::Value;

/// The sums in the narrowest register.
constexpr int fewest_sums = 4;

int lanes_of(Value* vector) {
  return static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
}

/// One register of sums.
class DotWriter {
 public:
  DotWriter(llvm::IRBuilder<>& builder, Value* sums) : builder_(builder), sums_(sums), lanes_(lanes_of(sums)) {}

  Value* run(Dot::Kind kind, Groups a, Groups b) {
    using namespace llvm::Intrinsic;
    if (a.type == DType::i8) std::swap(a, b);  // An instruction for mixed signs takes the unsigned factor first.
    switch (kind) {
      case Dot::Kind::vpdpbusd:
        return x86({x86_avx512_vpdpbusd_128, x86_avx512_vpdpbusd_256, x86_avx512_vpdpbusd_512},
                   {sums_, as_vector_of(builder_.getInt32Ty(), a), as_vector_of(builder_.getInt32Ty(), b)});
      case Dot::Kind::vpmaddubsw: {
        Value* pairs =
            x86({x86_ssse3_pmadd_ub_sw_128, x86_avx2_pmadd_ub_sw, x86_avx512_pmaddubs_w_512}, {a.values, b.values});
        return add_pairs_of_products(pairs, llvm::ConstantInt::get(pairs->getType(), 1));
      }
      case Dot::Kind::vpmaddwd: return add_pairs_of_products(widened(a), widened(b));
      case Dot::Kind::vdpbf16ps:
        return x86({x86_avx512bf16_dpbf16ps_128, x86_avx512bf16_dpbf16ps_256, x86_avx512bf16_dpbf16ps_512},
                   {sums_, as_vector_of(builder_.getBFloatTy(), a), as_vector_of(builder_.getBFloatTy(), b)});
      case Dot::Kind::sdot: return arm(aarch64_neon_sdot, a.values, b.values);
      case Dot::Kind::udot: return arm(aarch64_neon_udot, a.values, b.values);
      case Dot::Kind::usdot: return arm(aarch64_neon_usdot, a.values, b.values);
      case Dot::Kind::sadalp: {
        // The product of two bytes fits 16 bits: unsigned ones if both are.
        Value* products = builder_.CreateMul(widened(a), widened(b));
        const ID pairs = b.type == DType::u8 ? aarch64_neon_uaddlp : aarch64_neon_saddlp;
        return builder_.CreateAdd(sums_, builder_.CreateIntrinsic(sums_->getType(), pairs, {products}));
      }
      case Dot::Kind::bfdot:
        return arm(aarch64_neon_bfdot, as_vector_of(builder_.getBFloatTy(), a),
                   as_vector_of(builder_.getBFloatTy(), b));
      default: throw InternalError("a product of tiles is taken for one of vectors");
    }
  }

 private:
  /// The intrinsics are those for registers of 16, 32 and 64 bytes.
  Value* x86(const std::array<llvm::Intrinsic::ID, 3>& intrinsics, const std::vector<Value*>& args) {
    return builder_.CreateIntrinsic(intrinsics.at(std::countr_zero<unsigned>(lanes_ / fewest_sums)), {}, args);
  }

  Value* arm(llvm::Intrinsic::ID intrinsic, Value* a, Value* b) {
    return builder_.CreateIntrinsic(sums_->getType(), intrinsic, {sums_, a, b});
  }

  Value* add_pairs_of_products(Value* a, Value* b) {
    using namespace llvm::Intrinsic;
    Value* sums =
        builder_.CreateAdd(sums_, x86({x86_sse2_pmadd_wd, x86_avx2_pmadd_wd, x86_avx512_pmaddw_d_512}, {a, b}));
    // LLVM would regroup the additions of unrolled steps, and run out of registers. Empty assembly hides the sum from
    // it.
    auto* type = llvm::FunctionType::get(sums->getType(), {sums->getType()}, false);
    return builder_.CreateCall(llvm::InlineAsm::get(type, "", "=v,0", false), {sums});
  }

  Value* as_vector_of(llvm::Type* element, const Groups& groups) {
    const unsigned count = 32 * lanes_ / element->getScalarSizeInBits();
    return builder_.CreateBitCast(groups.values, llvm::FixedVectorType::get(element, count));
  }

  Value* widened(const Groups& bytes) {
    return builder_.CreateIntCast(bytes.values, bytes.values->getType()->getWithNewBitWidth(16),
                                  is_signed_integer(bytes.type));
  }

  llvm::IRBuilder<>& builder_;
  Value* sums_;
  int lanes_;
};

}  // namespace

Value* emit_dot(llvm::IRBuilder<>& builder, const Dot& dot, int vector_bytes, Value* sums, Groups a, Groups b) {
  const bool is_scalar = !sums->getType()->isVectorTy();
  if (is_scalar) sums = builder.CreateVectorSplat(1, sums);
  const int lanes = lanes_of(sums), width = std::clamp(lanes, fewest_sums, vector_bytes / 4);
  // Fewer lanes than a register has are repeated to fill one.
  const auto part = [&](Value* vector, int first, int count) {
    std::vector<int> mask(count);
    for (int i = 0; i < count; ++i) mask[i] = (first + i) % lanes_of(vector);
    return count == lanes_of(vector) ? vector : builder.CreateShuffleVector(vector, mask);
  };
  std::vector<Value*> results;
  for (int first = 0; first < lanes; first += width) {
    const auto groups = [&](const Groups& all) {
      return Groups{part(all.values, first * dot.group, width * dot.group), all.type};
    };
    results.push_back(DotWriter(builder, part(sums, first, width)).run(dot.kind, groups(a), groups(b)));
  }
  if (results.size() > 1) return llvm::concatenateVectors(builder, results);
  return is_scalar ? builder.CreateExtractElement(results[0], uint64_t{0}) : part(results[0], 0, lanes);
}

}  // namespace nt::cpu
