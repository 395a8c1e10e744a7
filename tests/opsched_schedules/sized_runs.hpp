// Runs of a task whose sizes vary: their sizes, and their tensors as memory holds them.
#pragma once

#include <random>
#include <string>

#include "graph/graph.hpp"
#include "opsched/plan/plan.hpp"

namespace nt::testing {

/// Dense values for each of a task's inputs. If the task varies, the last has the run's sizes.
using Inputs = std::vector<Array>;

/// Adds a dimension with a random range around `usual` and a random typical size. Now and then it gives `usual` itself.
Extent random_dimension(Graph& graph, int64_t usual, int64_t least, std::mt19937& random);
/// Values for the graph's dimensions in a few runs: all the least, all the most, the typical ones, and mixtures of
/// both ends, 1, primes and any others. A graph of fixed sizes has one run.
std::vector<std::vector<int64_t>> sample_sizes(const Graph& graph, std::mt19937& random);
Resizer to_sizes(const std::vector<int64_t>& sizes);
Array sizes_operand(const std::vector<int64_t>& sizes);
/// The task of fixed sizes that computes this run.
Task fixed_for(const Task& task, const Inputs& inputs);
Inputs random_inputs(const Task& task, const std::vector<int64_t>& sizes, std::mt19937& random);
/// The first elements along each axis.
Array corner_of(const Array& whole, const Shape& shape);

/// A tensor's memory up to the last element that a run uses. All that the run does not use is poison: NaN, or an
/// integer that is no valid index.
class Footprint {
 public:
  /// Of a tensor with the `room` of these extents, of which the run uses the corner `used`.
  Footprint(DType type, const Shape& room, const Shape& used);
  /// Of the task's output, which may have a place in a larger tensor.
  Footprint(const Task& task, const Inputs& inputs);

  std::string poison() const;
  std::string holding(const Array& values) const;
  Array values_in(const std::string& memory) const;

 private:
  void locate(const Stage& addresses);

  DType type_;
  Shape used_;
  std::vector<int64_t> positions_;
};

/// The memory of one of a kernel's operands in a run.
std::string operand_memory(const Operand& operand, const Inputs& inputs);

}  // namespace nt::testing
