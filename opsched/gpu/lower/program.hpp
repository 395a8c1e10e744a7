// The GPU's loop IR: what one thread does, as statements over the expressions that tasks are written in.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "graph/expr/expr.hpp"
#include "opsched/gpu/plan/target.hpp"

namespace nt::gpu {

struct Buffer {
  enum class Home : uint8_t {
    input,
    output,
    workspace,
    shared,
    registers,
    left_fragments,
    right_fragments,
    sum_fragments
  };
  std::string name;
  Tensor tensor;
  Home home = Home::input;
  int64_t offset = 0;       ///< In bytes, into the workspace or shared memory.
  bool is_tf32 = false;     ///< Values are rounded to it as they are stored.
  bool transposed = false;  ///< Of fragments: their tile is column-major.

  bool is_global() const { return home == Home::input || home == Home::output || home == Home::workspace; }
  bool is_in_registers() const { return !is_global() && home != Home::shared; }
};

struct Element {
  Tensor tensor;
  Indices at;
};

struct Statement;
using Block = std::vector<Statement>;

/// Done for each value of `lane`, in vectors where the accesses allow. An element outside its tensor is dropped.
struct Store {
  Element to;
  Expr value;
  Var lane{0, 1};
};

struct For {
  Var var;
  int64_t unroll = 1;
  Block body;
};

struct If {
  Expr condition;
  Block body;
};

/// All of the block's threads meet, and then see what each other stored.
struct Barrier {};

/// Combines a register with that of the warp's thread whose number differs in the bit `distance`.
struct Shuffle {
  Element value;
  Op op = Op::add;
  int distance = 1;
};

/// What a whole warp does with a tensor core's fragment.
struct Matrix {
  enum class Action : uint8_t { clear, load, multiply, store };
  Action action = Action::clear;
  Element fragment;
  std::vector<Element> operands;  ///< A corner in shared memory; or, to multiply, the left and right fragments.
};

struct Statement {
  std::variant<Store, For, If, Barrier, Shuffle, Matrix> node;
};

/// One launch.
struct Phase {
  Var block;
  /// The blocks that the device starts. If the count of `block` varies, each takes every so-manyth of those.
  int64_t launched = 0;
  Var thread;
  int64_t shared_bytes = 0;
  std::vector<int> buffers;  ///< The ids of those in its shared memory and registers.
  int result = 0;            ///< The id of the one tensor in global memory that it writes.
  Block body;
};

struct Program {
  std::vector<Buffer> buffers;  ///< By tensor id.
  std::vector<Phase> phases;
  int64_t workspace_bytes = 0;
  Precision fragments = Precision::fp32;  ///< fp32 if there are none.
  bool checks_indices = false;
  int sizes = -1;  ///< The buffer that has the dimensions' values, if a size varies.
};

}  // namespace nt::gpu
