// The tables of tasks that both the command line and Python print.
#pragma once

#include "api/text/text.hpp"

namespace nt {

/// Weight × latency; 0 if that is unknown.
double total_ms(const nettune::TaskSummary& task);
/// The table's cells, with the headings first. Shares are of `network_ms` if the tasks are only a part of the network.
std::vector<Row> task_rows(const std::vector<nettune::TaskSummary>& tasks, std::optional<double> network_ms = {});
constexpr std::string_view task_alignment = "rlrrrrrl";
/// The table with its totals, as `tasks` and `tune` print it.
std::string format_tasks(const nettune::TaskTable& table);
std::string format_tuning(const nettune::TuneReport& report);
const char* status_name(nettune::TaskStatus status);
/// A line for each task that has its default schedule. Each line starts with a line end.
std::string fallback_lines(const std::vector<nettune::CompiledTask>& tasks);

}  // namespace nt
