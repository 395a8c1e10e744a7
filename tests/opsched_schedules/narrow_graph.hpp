// Small seeded networks in narrow types. Their scales are powers of two, so that requantising is exact in any order.
#pragma once

#include <random>
#include <string>

#include "graph/passes/partition.hpp"

namespace nt::testing {

enum class NarrowFamily {
  quantised,  ///< Layers between quantising and dequantising.
  integer,    ///< Integer products, whose operands are often at their extremes.
  weights,    ///< Float data with weights in half precision, in bytes, or in blocks of four or eight bits.
};
constexpr NarrowFamily narrow_families[] = {NarrowFamily::quantised, NarrowFamily::integer, NarrowFamily::weights};

struct NarrowCase {
  Graph graph;
  std::vector<Array> inputs;
};

std::string to_string(NarrowFamily family);
NarrowCase random_narrow_case(NarrowFamily family, std::mt19937& random);

/// One call of a network, with the values that the interpreter gives its operands and its result.
struct InterpretedCall {
  Task task;
  std::vector<Array> operands;
  Array result;
};

std::vector<InterpretedCall> interpret_calls(const Partition& parts, const std::vector<Array>& inputs);

}  // namespace nt::testing
