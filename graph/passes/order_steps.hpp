// Puts a graph's tasks and its controls into one list of steps, with jumps for its branches and loops.
#pragma once

#include "graph/passes/dataflow.hpp"

namespace nt {

/// The stages of each task in running order, by the last of them.
using TaskGroups = std::map<int, std::vector<int>>;

/// A task is given by its last stage. A jump's target is a place in the list.
std::vector<Action> order_steps(const Dataflow& flow, const TaskGroups& groups);

}  // namespace nt
