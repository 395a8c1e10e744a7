// Small seeded networks in narrow types. Their scales are powers of two, so that requantising is exact in any order.
#pragma once

#include <random>
#include <string>

#include "graph/passes/partition.hpp"
#include "tests/opsched_schedules/random_graph.hpp"
#include "tests/opsched_schedules/sized_runs.hpp"

namespace nt::testing {

enum class NarrowFamily {
  quantised,  ///< Layers between quantising and dequantising.
  integer,    ///< Integer products, whose operands are often at their extremes.
  weights,    ///< Float data with weights in half precision, in bytes, or in blocks of four or eight bits.
};
constexpr NarrowFamily narrow_families[] = {NarrowFamily::quantised, NarrowFamily::integer, NarrowFamily::weights};

struct NarrowCase {
  Graph graph;
  std::vector<Array> inputs;  ///< At their largest.

  Inputs inputs_at(const std::vector<int64_t>& sizes) const;
};

std::string to_string(NarrowFamily family);
NarrowCase random_narrow_case(NarrowFamily family, std::mt19937& random, Sizes sizes = Sizes::fixed);

/// One call of a network, with the values that the interpreter gives its operands and its result.
struct InterpretedCall {
  Task task;
  std::vector<Array> operands;
  Array result;
};

std::vector<InterpretedCall> interpret_calls(const Partition& parts, const std::vector<Array>& inputs,
                                             const std::vector<int64_t>& sizes = {});
/// The task of each call whose sizes vary, with its operands in a few runs of the network.
std::vector<std::pair<Task, std::vector<Inputs>>> varying_calls(const NarrowCase& network, const TargetFacts& target,
                                                                std::mt19937& random);

}  // namespace nt::testing
