// The loop IR: loops and branches around explicit-vector instructions in SSA form.
#pragma once

#include <array>
#include <string>
#include <variant>
#include <vector>

#include "opsched/cpu/plan/dots.hpp"

namespace nt::cpu {

struct Buffer {
  enum class Home : uint8_t { input, output, workspace, scratch };
  std::string name;
  DType type = DType::f32;
  Home home = Home::input;
  int64_t position = 0;  ///< The operand's number, or a byte offset into the workspace or scratch.
};

/// Holds in a lane when 0 <= index + lane × lane_stride < extent.
struct Condition {
  Index index;
  int64_t extent = 0;
  int64_t lane_stride = 0;
  bool operator==(const Condition&) const = default;
};

/// Lane i touches element address + i × lane_stride, if i < active_lanes and every guard holds in it.
struct Access {
  int buffer = 0;
  Index address;
  int64_t lane_stride = 0;
  int active_lanes = 1;
  std::vector<Condition> guards;
  bool operator==(const Access&) const = default;
};

/// Values are numbered through a phase, and are visible in the rest of the block that defines them.
using ValueId = int;

struct Instruction {
  enum class Kind : uint8_t {
    constant,     ///< `constant` in every lane.
    index,        ///< access.address + lane × access.lane_stride, as int64.
    test,         ///< Whether all of access.guards hold.
    operate,      ///< `op` on `args`: a primitive, as maths functions have been expanded.
    dot,          ///< The sums args[0] plus the products of args[1] and args[2], which have a group for each sum.
    broadcast,    ///< A scalar in every lane, or one group again and again.
    interleave,   ///< Lane 0 of each of `args`, then lane 1 of each, and so on.
    assemble,     ///< A vector of the scalars in `args`; further lanes are zero.
    fold_lanes,   ///< The lanes of a vector combined by `op`.
    load,         ///< Lanes that touch nothing get `constant`.
    store,        ///< Of args[0].
    prefetch,     ///< Into the second-level cache. Any address is harmless.
    accumulator,  ///< A register that can be assigned, starting as args[0].
    read,         ///< The value now in the accumulator args[0].
    assign,       ///< Sets the accumulator args[0] to args[1].
    tile_zero,    ///< Of the register tiles[0], as the next two are.
    tile_load,    ///< Its rows lie access.lane_stride elements apart.
    tile_store,
    tile_dot,  ///< Adds the product of tiles[1] and tiles[2] to tiles[0].
  };
  Kind kind = Kind::constant;
  ValueId result = -1;
  DType type = DType::f32;
  int lanes = 1;
  Op op = Op::constant;
  std::vector<ValueId> args;
  Expr constant;
  Access access;
  Dot dot;
  std::array<int, 3> tiles{};
  bool operator==(const Instruction&) const = default;
};

struct Statement;
using Block = std::vector<Statement>;

/// Runs the body for var in [0, count). The count is at least 1.
struct For {
  Var var;
  Index count;
  Block body;
};

/// The conditions are the same in all lanes.
struct If {
  std::vector<Condition> conditions;
  Block then;
  Block otherwise;
};

/// Defines var as `value` clamped to the variable's range.
struct Clamp {
  Var var;
  Index value;
};

/// Defines var as an int64 value. One outside its range becomes 0, and makes the kernel report an error.
struct Check {
  Var var;
  ValueId value = -1;
};

struct Statement {
  std::variant<Instruction, For, If, Clamp, Check> node;
};

/// Runs the body once for each work item, on any thread. Indices in it hold no lookups.
struct Phase {
  Var item;
  Block body;
  int value_count = 0;
};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<Phase> phases;
  int sizes = -1;  ///< The buffer of the dimensions' values, from which size variables get theirs.
  int64_t workspace_bytes = 0;
  int64_t scratch_bytes = 0;
  bool uses_tile_registers = false;
};

}  // namespace nt::cpu
