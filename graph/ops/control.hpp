// Branches and loops that each run decides.
#pragma once

#include <functional>
#include <optional>

#include "graph/ops/operands.hpp"

namespace nt::ops {

/// Adds the stages of one arm of a branch, and gives its results.
using Arm = std::function<std::vector<Tensor>()>;

/// Runs only the arm that a condition of one element chooses. The arms' results must agree in type and rank. An axis on
/// which they differ gets its size at run time.
std::vector<Tensor> branch(Graph& graph, const Tensor& condition, const Arm& if_true, const Arm& if_false);

/// What one trip of a loop gives, or the whole loop.
struct Trip {
  std::vector<Tensor> carried;    ///< The next trip gets these. They may change their extents.
  std::vector<Tensor> scanned;    ///< The loop stacks these along a new first axis.
  std::optional<Tensor> goes_on;  ///< One boolean. A trip gives it exactly if the loop is given one to start with.
};

struct LoopStart {
  std::optional<Extent> trips;    ///< Nothing for as many as the condition allows.
  std::optional<Tensor> goes_on;  ///< Whether there is a first trip.
  std::vector<Tensor> carried;
  bool scans = true;  ///< Without scanned results, a loop needs no room for its trips.
};

/// Adds the stages of a trip, whose number it is given. It may be called more than once, for other shapes.
using LoopBody = std::function<Trip(const Extent& trip, const std::vector<Tensor>& carried)>;

Trip run_loop(Graph& graph, const LoopStart& start, const LoopBody& body);

}  // namespace nt::ops
