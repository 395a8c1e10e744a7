// Tells the user how to tune the tasks that have no tuned schedule.
#pragma once

#include "cli/command.hpp"

namespace nt::cli {

/// The command line that tunes these tasks of the network, or all of them if the list is empty.
std::string tune_line(const Arguments& arguments, const std::vector<int>& tasks, int threads);
/// Prints the report's warnings, and which tasks have default schedules, why, and how to tune them.
void warn_of_fallbacks(const nettune::CompileReport& report, const Arguments& arguments);

}  // namespace nt::cli
