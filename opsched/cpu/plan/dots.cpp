#include "opsched/cpu/plan/dots.hpp"

#include "graph/expr/contraction.hpp"
#include "graph/expr/narrow.hpp"

namespace nt::cpu {
namespace {

enum class Factors : uint8_t {
  bytes,
  mixed_signs,
  unsigned_by_signed,
  signed_bytes,
  unsigned_bytes,
  signed_by_nibble,
  bfloat16
};

struct DotRow {
  bool is_arm = false;
  Factors factors = Factors::bytes;
  Dot dot;
};

/// The best come first.
constexpr auto dot_table = std::to_array<DotRow>({
    {false, Factors::mixed_signs, {Dot::Kind::vpdpbusd, 4, 1, false, "avx512vnni"}},
    {false, Factors::mixed_signs, {Dot::Kind::vpdpbusd, 4, 1, false, "avxvnni"}},
    {false, Factors::signed_by_nibble, {Dot::Kind::vpmaddubsw, 4, 2.5}},
    {false, Factors::bytes, {Dot::Kind::vpmaddwd, 2, 1.5, true}},
    {false, Factors::bfloat16, {Dot::Kind::vdpbf16ps, 2, 1, false, "avx512bf16"}},
    {false, Factors::unsigned_by_signed, {Dot::Kind::tdpbusd, 4, 1, false, "amx-int8"}},
    {false, Factors::bfloat16, {Dot::Kind::tdpbf16ps, 2, 1, false, "amx-bf16"}},
    {true, Factors::signed_bytes, {Dot::Kind::sdot, 4, 1, false, "dotprod"}},
    {true, Factors::signed_by_nibble, {Dot::Kind::sdot, 4, 1, false, "dotprod"}},
    {true, Factors::unsigned_bytes, {Dot::Kind::udot, 4, 1, false, "dotprod"}},
    {true, Factors::mixed_signs, {Dot::Kind::usdot, 4, 1, false, "i8mm"}},
    {true, Factors::bytes, {Dot::Kind::sadalp, 2, 2}},
    {true, Factors::bfloat16, {Dot::Kind::bfdot, 2, 1, false, "bf16"}},
});

bool takes(Factors factors, const Expr& a, const Expr& b, const Target& target) {
  const auto both_are = [&](DType type) { return a.type() == type && b.type() == type; };
  const bool are_bytes = is_byte(a.type()) && is_byte(b.type());
  switch (factors) {
    case Factors::bytes: return are_bytes;
    case Factors::mixed_signs: return are_bytes && a.type() != b.type();
    case Factors::unsigned_by_signed: return a.type() == DType::u8 && b.type() == DType::i8;
    case Factors::signed_bytes: return both_are(DType::i8);
    case Factors::unsigned_bytes: return both_are(DType::u8);
    case Factors::signed_by_nibble: return a.type() == DType::i8 && is_nibble(b);
    // These instructions flush denormals, so they serve only where the user has asked for them.
    case Factors::bfloat16: return both_are(DType::bf16) && target.rounds_to_bfloat16;
  }
  return false;
}

std::optional<Dot> first_dot(const Expr& sum, const Target& target, bool takes_tiles) {
  if (!is_sum_of_products(sum)) return std::nullopt;
  const Expr a = narrow_value(sum->args[0]->args[0]), b = narrow_value(sum->args[0]->args[1]);
  if (!a || !b) return std::nullopt;
  for (const DotRow& row : dot_table) {
    if (row.is_arm != target.is_arm() || row.dot.takes_tiles() != takes_tiles) continue;
    const bool has_it = row.dot.extension.empty() || target.has(row.dot.extension);
    if (has_it && takes(row.factors, a, b, target)) return row.dot;
  }
  return std::nullopt;
}

}  // namespace

Expr narrow_value(const Expr& factor) {
  if (factor->op != Op::cast) return {};
  const DType from = factor->args[0].type();
  const bool widens = factor.type() == DType::i32 ? is_byte(from) : factor.type() == DType::f32 && from == DType::bf16;
  return widens ? factor->args[0] : Expr();
}

std::optional<Dot> choose_dot(const Expr& sum, const Target& target) { return first_dot(sum, target, false); }

std::optional<Dot> choose_matrix_dot(const Expr& sum, const Target& target) { return first_dot(sum, target, true); }

}  // namespace nt::cpu
