// The few operations that tensor expressions cannot state, because each step depends on the last. The runtime calls
// them between kernels, and the compiler calls them on constants.
//
// Their operands are dense vectors, and generated kernels do all that depends on a type or a layout before and after.
// None of them allocates, so each has an output for its scratch space.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace nt {

/// Each is listed as arguments; inputs → outputs. An operand is int64 unless its type is given.
enum class Routine : uint8_t {
  /// rows, n, k; keys[rows × n] → positions[rows × k], scratch[n].
  /// The positions of each row's k least keys, in rising order. The earlier of two equal keys comes first.
  rank,
  /// n; bool flags[n] → positions[n], count[1].
  nonzero,
  /// n, width, sorted; keys[n × width] → firsts[n], groups[n], sizes[n], count[1], scratch[2 × n].
  /// Groups equal rows, in rising order or in order of appearance. It gives each group's first row and size, and each
  /// row's group.
  unique,
  /// batches, classes, n, most; float32 corners[batches × n × 4], float32 scores[batches × classes × n],
  /// float32 limits[2], most[1] → chosen[batches × classes × most × 3], count[1], scratch[n], float32 scratch[5 ×
  /// most].
  /// Non-maximum suppression. A box is its two low and two high coordinates. The limits are the overlap that suppresses
  /// and the score to pass, which is NaN for none. Each box that is chosen is given as its batch, class and number.
  suppress,
  /// rows, updates, width, element, combine; data[rows × width], targets[updates], values[updates × width] → result.
  /// `element` is a Scattered, and `combine` a Combination. The targets are rows, and have been checked.
  scatter,
  /// → key[2]. The number of earlier draws in this context, and a random number that stays the same in it.
  draw,
};

/// Rows of any other type can be overwritten as bytes.
enum class Scattered : uint8_t { bytes, float32, float64, int64, uint64 };
enum class Combination : uint8_t { overwrite, add, multiply, max, min };

struct RoutineFacts {
  std::string_view name;  ///< As a model file spells it.
  size_t arguments = 0, inputs = 0, outputs = 0;
};

/// In the order of Routine.
constexpr std::array<RoutineFacts, 6> routine_facts{{{"rank", 3, 1, 2},
                                                     {"nonzero", 1, 1, 2},
                                                     {"unique", 3, 1, 5},
                                                     {"suppress", 4, 4, 4},
                                                     {"scatter", 5, 3, 1},
                                                     {"draw", 0, 0, 1}}};
constexpr size_t most_routine_arguments = 5, most_routine_operands = 8;

constexpr const RoutineFacts& facts_of(Routine routine) { return routine_facts[static_cast<size_t>(routine)]; }

/// What a context keeps for `draw`.
struct Draws {
  uint64_t count = 0;
  uint64_t entropy = 0;
};

/// The operands are the inputs and then the outputs.
void run_routine(Routine routine, std::span<const int64_t> arguments, void* const* operands, Draws& draws);

}  // namespace nt
