// Prints the graph, or one task, at some stage of its compilation.
#pragma once

#include "nettune/nettune.hpp"

namespace nt {

struct Listing {
  std::string key, name;  ///< Of the task.
  std::string text;
  /// At the stages that depend on a schedule: what is amiss with the logs, and which schedule was chosen.
  std::vector<std::string> warnings, notes;
};

/// Throws InputError unless the stage is "graph" or one that `list_task` knows.
void check_stage(const std::string& stage);
/// The whole graph after the named pass. An empty name means the last pass, and "import" means before the first.
std::string list_graph(const nettune::Network& network, const std::string& last_pass,
                       const nettune::CompileOptions& options);
/// The task gets the schedule that `compile` would give it with the same options.
Listing list_task(const nettune::Network& network, int id, const std::string& stage,
                  const nettune::CompileOptions& options);

}  // namespace nt
