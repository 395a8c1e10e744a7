#include "api/text/progress.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "api/text/tables.hpp"

namespace nt {
namespace {

constexpr double terminal_interval = 0.25, pipe_interval = 5;
constexpr int bar_width = 16;
constexpr size_t least_name_width = 12;

bool is_terminal() {
  const char* name = std::getenv("TERM");
  return isatty(STDERR_FILENO) && name && std::string_view(name) != "dumb";
}

/// The tasks that take the most time, in their own order, with names cut so that no row is wider than `columns`.
std::string fitted_table(const std::vector<nettune::TaskSummary>& tasks, size_t rows, size_t columns) {
  std::vector<nettune::TaskSummary> shown = tasks;
  std::ranges::stable_sort(shown, std::greater{}, total_ms);
  shown.resize(std::min(shown.size(), rows));
  std::ranges::sort(shown, {}, &nettune::TaskSummary::id);
  double network_ms = 0;
  for (const nettune::TaskSummary& task : tasks) network_ms += total_ms(task);

  size_t name_width = 0, width = 0;
  for (const nettune::TaskSummary& task : shown) name_width = std::max(name_width, task.name.size());
  std::istringstream full(task_cells(shown, network_ms).text());
  for (std::string line; std::getline(full, line);) width = std::max(width, line.size());
  const size_t excess = width - std::min(width, columns);
  name_width = std::max(least_name_width, name_width - std::min(name_width, excess));
  for (nettune::TaskSummary& task : shown) {
    if (task.name.size() > name_width) task.name = task.name.substr(0, name_width - 2) + "..";
  }
  std::string text = task_cells(shown, network_ms).text();
  if (shown.size() < tasks.size())
    text += "and " + counted(std::ssize(tasks) - std::ssize(shown), "lighter task") + "\n";
  return text;
}

}  // namespace

ProgressDisplay::ProgressDisplay(std::optional<double> seconds, std::optional<int64_t> trials, bool may_redraw,
                                 Write write)
    : seconds_(seconds), trials_(trials), terminal_(may_redraw && is_terminal()), write_(std::move(write)) {}

void ProgressDisplay::show(const nettune::TuneReport& report) {
  const bool warns = report.table.warnings.size() > warnings_shown_;
  if (warns) close(report);
  if (report.seconds < next_update_ && !(warns && terminal_)) return;
  next_update_ = report.seconds + (terminal_ ? terminal_interval : pipe_interval);
  if (terminal_) return draw(report);
  write_(status_line(report) + "\n");
}

void ProgressDisplay::close(const nettune::TuneReport& report) {
  erase();
  const std::vector<std::string>& warnings = report.table.warnings;
  tell("warning", {warnings.begin() + static_cast<ptrdiff_t>(warnings_shown_), warnings.end()});
  warnings_shown_ = warnings.size();
}

std::string ProgressDisplay::status_line(const nettune::TuneReport& report) const {
  const std::vector<nettune::TaskSummary>& tasks = report.table.tasks;
  const auto stopped = std::ranges::count_if(tasks, [](const nettune::TaskSummary& task) {
    return task.status != nettune::TaskStatus::untuned && task.status != nettune::TaskStatus::tuning;
  });
  double spent = seconds_ ? report.seconds / std::max(*seconds_, 1e-3) : 0;
  if (trials_) spent = std::max(spent, static_cast<double>(report.trials) / std::max<int64_t>(*trials_, 1));
  spent = std::min(spent, 1.0);

  std::string line;
  if (terminal_) {
    const double done = std::max(spent, static_cast<double>(stopped) / std::max<size_t>(tasks.size(), 1));
    line = fmt::format("[{:<{}}] ", std::string(static_cast<size_t>(done * bar_width), '#'), bar_width);
  }
  line += format_duration(report.seconds);
  if (!report.stop.empty()) {
    line += ", final timing";
  } else if (spent > 0) {
    line += ", " + format_duration(report.seconds / spent - report.seconds) + " left";
  } else {
    line += fmt::format(", {} of {} stopped", stopped, tasks.size());
  }
  line += ", " + counted(report.trials, "trial");
  if (report.failed > 0) line += ", " + grouped(report.failed) + " failed";
  if (report.table.estimated_ms) line += ", estimated " + format_ms(*report.table.estimated_ms);
  return line;
}

void ProgressDisplay::draw(const nettune::TuneReport& report) {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0) size = {24, 80};
  // The text must fit the terminal, since a line that wraps or scrolls off the top could not be erased again.
  const size_t columns = size.ws_col - 1, rows = std::max(size.ws_row - 4, 0);
  std::istringstream lines((rows > 0 ? fitted_table(report.table.tasks, rows, columns) : "") + status_line(report));
  std::string text = lines_drawn_ > 0 ? fmt::format("\r\x1b[{}A", lines_drawn_) : "";
  lines_drawn_ = 0;
  for (std::string line; std::getline(lines, line); ++lines_drawn_) text += line.substr(0, columns) + "\x1b[K\n";
  write_(text + "\x1b[J");
}

void ProgressDisplay::erase() {
  if (lines_drawn_ > 0) write_(fmt::format("\r\x1b[{}A\x1b[J", std::exchange(lines_drawn_, 0)));
}

}  // namespace nt
