// The operations and reducers that expressions are made of, and a table of each one's properties.
#pragma once

#include <cstdint>

#include "graph/base/enum_table.hpp"

namespace nt {

/// Operands have equal types: nothing is converted implicitly. No operation traps.
enum class Op : uint8_t {
  constant,
  index_value,  ///< An Index as an int64.
  in_range,     ///< 0 <= index < extent.
  load,         ///< An element, or the fill value where an index is outside the tensor.
  reduce,
  select,   ///< Both sides may be evaluated.
  cast,     ///< Float to integer truncates and saturates (NaN gives 0); integers wrap; to boolean is != 0.
  bitcast,  ///< Between types of equal size.
  neg,
  abs,
  bit_not,  ///< Logical for booleans, like bit_and, bit_or and bit_xor.
  sqrt,
  floor,
  ceil,
  round,  ///< Halves go to even.
  exp,
  log,
  erf,
  tanh,
  sin,
  cos,
  atan,
  add,
  sub,
  mul,
  div,  ///< Integers truncate; an integer divided by zero gives 0.
  rem,  ///< Has the sign of the dividend, as C's % and fmod; an integer remainder by zero is 0.
  min,  ///< min and max give NaN if either operand is NaN.
  max,
  pow,  ///< Floats only.
  bit_and,
  bit_or,
  bit_xor,
  shift_left,   ///< A count outside [0, bits) shifts everything out.
  shift_right,  ///< Arithmetic for signed types.
  eq,
  ne,
  lt,
  le,
  fma,  ///< a × b + c, rounded once where the target can.
};

/// argmax and argmin carry two accumulators, and give the first row-major position of the extreme as an int64.
/// They treat NaN as the extreme.
enum class Reducer : uint8_t { sum, product, max, min, argmax, argmin };

/// The element types that an arithmetic operation takes. None takes float16 or bfloat16, which are only stored.
enum class Takes : uint8_t {
  all,
  numbers,  ///< All but booleans.
  floats,
  integers,
  bits,  ///< Integers and booleans.
};

struct OpFacts {
  Op value;
  std::string_view name;  ///< As a task's stored definition spells it, so it must not change.
  int operands = 0;       ///< Of an arithmetic operation, which `apply` builds. Any other has a function of its own.
  Takes takes = Takes::all;
  std::string_view infix;  ///< The sign that it is printed with, if it has one.
  bool compares = false;   ///< It gives a boolean.
};

inline constexpr EnumTable op_facts{std::to_array<OpFacts>({
    {Op::constant, "constant"},
    {Op::index_value, "index"},
    {Op::in_range, "in_range"},
    {Op::load, "load"},
    {Op::reduce, "reduce"},
    {Op::select, "select"},
    {Op::cast, "cast"},
    {Op::bitcast, "bitcast"},
    {Op::neg, "neg", 1, Takes::numbers},
    {Op::abs, "abs", 1, Takes::numbers},
    {Op::bit_not, "not", 1, Takes::bits},
    {Op::sqrt, "sqrt", 1, Takes::floats},
    {Op::floor, "floor", 1, Takes::floats},
    {Op::ceil, "ceil", 1, Takes::floats},
    {Op::round, "round", 1, Takes::floats},
    {Op::exp, "exp", 1, Takes::floats},
    {Op::log, "log", 1, Takes::floats},
    {Op::erf, "erf", 1, Takes::floats},
    {Op::tanh, "tanh", 1, Takes::floats},
    {Op::sin, "sin", 1, Takes::floats},
    {Op::cos, "cos", 1, Takes::floats},
    {Op::atan, "atan", 1, Takes::floats},
    {Op::add, "add", 2, Takes::numbers, "+"},
    {Op::sub, "sub", 2, Takes::numbers, "-"},
    {Op::mul, "mul", 2, Takes::numbers, "*"},
    {Op::div, "div", 2, Takes::numbers, "/"},
    {Op::rem, "rem", 2, Takes::numbers},
    {Op::min, "min", 2, Takes::all},
    {Op::max, "max", 2, Takes::all},
    {Op::pow, "pow", 2, Takes::floats},
    {Op::bit_and, "and", 2, Takes::bits},
    {Op::bit_or, "or", 2, Takes::bits},
    {Op::bit_xor, "xor", 2, Takes::bits},
    {Op::shift_left, "shift_left", 2, Takes::integers},
    {Op::shift_right, "shift_right", 2, Takes::integers},
    {Op::eq, "eq", 2, Takes::all, "==", true},
    {Op::ne, "ne", 2, Takes::all, "!=", true},
    {Op::lt, "lt", 2, Takes::all, "<", true},
    {Op::le, "le", 2, Takes::all, "<=", true},
    {Op::fma, "fma", 3, Takes::numbers},
})};

struct ReducerFacts {
  Reducer value;
  std::string_view name;
  Op combiner;  ///< Takes one more term into the result, or into the extreme whose position is the result.
  bool gives_position = false;
};

inline constexpr EnumTable reducer_facts{std::to_array<ReducerFacts>({
    {Reducer::sum, "sum", Op::add},
    {Reducer::product, "product", Op::mul},
    {Reducer::max, "max", Op::max},
    {Reducer::min, "min", Op::min},
    {Reducer::argmax, "argmax", Op::max, true},
    {Reducer::argmin, "argmin", Op::min, true},
})};

constexpr std::string_view to_string(Op op) { return op_facts[op].name; }
constexpr int operand_count(Op op) { return op_facts[op].operands; }
constexpr bool is_arithmetic(Op op) { return operand_count(op) > 0; }
constexpr bool is_comparison(Op op) { return op_facts[op].compares; }
/// A multiply-add counts as two.
constexpr int flop_count(Op op) { return op == Op::fma ? 2 : is_arithmetic(op) ? 1 : 0; }

constexpr std::string_view to_string(Reducer reducer) { return reducer_facts[reducer].name; }
constexpr Op combiner(Reducer reducer) { return reducer_facts[reducer].combiner; }
constexpr bool gives_position(Reducer reducer) { return reducer_facts[reducer].gives_position; }
constexpr bool seeks_extreme(Reducer reducer) { return combiner(reducer) == Op::max || combiner(reducer) == Op::min; }

}  // namespace nt
