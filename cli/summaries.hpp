// The API's results in the forms that more than one command prints.
#pragma once

#include "cli/flags.hpp"
#include "cli/json.hpp"
#include "cli/text.hpp"

namespace nt::cli {

/// Weight × latency; 0 if that is unknown.
double total_ms(const nettune::TaskSummary& task);
/// Shares are of `network_ms` if the tasks are only a part of the network.
std::string format_task_table(const std::vector<nettune::TaskSummary>& tasks, std::optional<double> network_ms = {});
/// Its cells, headings first, and how its columns are aligned.
std::vector<Row> task_rows(const std::vector<nettune::TaskSummary>& tasks, std::optional<double> network_ms = {});
constexpr std::string_view task_alignment = "rlrrrrrl";
/// The table with its totals, as `tasks` and `tune` print it.
std::string format_tasks(const nettune::TaskTable& table);
std::string format_tuning(const nettune::TuneReport& report);
const char* status_name(nettune::TaskStatus status);
Json tasks_json(const std::vector<nettune::TaskSummary>& tasks);

/// Prints the report's warnings, and which tasks have default schedules, why, and how to tune them.
void warn_of_fallbacks(const nettune::CompileReport& report, const NetworkFlags& flags);

}  // namespace nt::cli
