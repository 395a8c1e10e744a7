// The dot products of CPUs: instructions that multiply a few narrow values in each lane, and add all those products to
// the lane's 32-bit sum.
#pragma once

#include <optional>
#include <string_view>

#include "graph/expr/expr.hpp"
#include "opsched/cpu/plan/target.hpp"

namespace nt::cpu {

constexpr int tile_rows = 16;

struct Dot {
  enum class Kind : uint8_t {
    vpdpbusd,    ///< uint8 by int8.
    vpmaddubsw,  ///< The same through 16-bit sums, which only factors of four bits cannot saturate.
    vpmaddwd,    ///< Any bytes, widened to 16 bits.
    vdpbf16ps,
    sdot,
    udot,
    usdot,
    sadalp,  ///< Any bytes, multiplied in 16 bits and added in pairs.
    bfdot,
    tdpbusd,  ///< This and the next multiply whole tiles, of `tile_rows` rows with as many groups each.
    tdpbf16ps,
  };
  Kind kind = Kind::vpdpbusd;
  int group = 4;            ///< The products in each lane.
  double instructions = 1;  ///< For one vector of sums. An addition of its own counts as half, since more units do it.
  bool widens = false;      ///< Each factor takes an instruction of its own first.
  std::string_view extension;  ///< The one of Target::extensions that it needs, if any.

  bool takes_tiles() const { return kind == Kind::tdpbusd || kind == Kind::tdpbf16ps; }
  bool operator==(const Dot&) const = default;
};

/// The narrow value in a factor that is a widening cast of one. For any other factor it is null.
Expr narrow_value(const Expr& factor);
/// The target's best vector instruction for the terms of a sum of products, if both factors are narrow.
std::optional<Dot> choose_dot(const Expr& sum, const Target& target);
/// The same among the instructions that take tiles.
std::optional<Dot> choose_matrix_dot(const Expr& sum, const Target& target);

}  // namespace nt::cpu
