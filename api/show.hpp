// Prints one task at some stage of its compilation.
#pragma once

#include "nettune/nettune.hpp"

namespace nt {

struct Listing {
  std::string key, name;  ///< Of the task.
  std::string text;
  /// At the stages that depend on a schedule: what is amiss with the logs, and which schedule was chosen.
  std::vector<std::string> warnings, notes;
};

/// Throws InputError unless `list_task` knows the stage.
void check_stage(const std::string& stage);
/// The task gets the schedule that `compile` would give it with the same options.
Listing list_task(const nettune::Network& network, int id, const std::string& stage,
                  const nettune::CompileOptions& options);

}  // namespace nt
