#include <fmt/format.h>

#include "api/extras.hpp"
#include "api/text/tables.hpp"
#include "cli/report/report.hpp"

namespace nt::cli {
namespace {

constexpr std::string_view head = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1c2330; --faint: #5d6675; --rule: #dfe3ea;
        --tuned: #1769c4; --default: #aab3c0; --failed: #d0452f }
@media (prefers-color-scheme: dark) {
  :root { --page: #14181f; --ink: #e4e8ee; --faint: #9aa4b3; --rule: #2c333f; --tuned: #5aa5f5; --default: #667080 }
}
body { font: 14px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--page); max-width: 1180px;
       margin: 20px auto; padding: 0 20px; overflow-wrap: anywhere }
h1 { font-size: 22px; margin: 0 }
h2 { font-size: 16px; margin: 20px 0 0 }
.note { color: var(--faint); margin: 2px 0 8px; white-space: pre-line }
.figures { display: flex; flex-wrap: wrap; gap: 8px 44px; margin-top: 14px; color: var(--faint) }
.figures b { display: block; font-size: 22px; color: var(--ink) }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 460px), 1fr)); gap: 0 36px }
svg text { font-size: 11px; fill: var(--faint); white-space: pre }
svg path { fill: none }
.grid { stroke: var(--rule) }
.limit { stroke: var(--default); stroke-width: 2; stroke-dasharray: 5 4 }
.line { stroke: var(--tuned); stroke-width: 2 }
circle { fill: var(--tuned); fill-opacity: .5; stroke: var(--tuned) }
.tuned { fill: var(--tuned) }
.default { fill: var(--default) }
.failed { fill: var(--failed) }
.scrolls { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: 4px 10px; border-bottom: 1px solid var(--rule); text-align: left; vertical-align: top }
.r { text-align: right; white-space: nowrap }
th button { all: unset; cursor: pointer }
th button:focus-visible { outline: auto }
th[aria-sort=ascending] button::after { content: " ▲" }
th[aria-sort=descending] button::after { content: " ▼" }
</style>
)";

/// The first click on a column of numbers sorts it from largest to smallest. Unknown values always go last.
constexpr std::string_view sorting = R"(<script>
for (const heading of document.querySelectorAll("th")) {
  heading.onclick = () => {
    const numeric = heading.classList.contains("r"), now = heading.getAttribute("aria-sort");
    const sign = (now ? now == "ascending" : numeric) ? -1 : 1;
    const text = row => row.cells[heading.cellIndex].textContent;
    const number = row => parseFloat(text(row).replaceAll(",", ""));
    const order = numeric ? (a, b) => isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b)) || 0
                          : (a, b) => sign * text(a).localeCompare(text(b), "en", {numeric: true});
    const body = heading.closest("table").tBodies[0];
    body.append(...[...body.rows].sort(order));
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  };
}
</script>
</html>
)";

std::string note(const std::string& text) { return "<p class=\"note\">" + escaped(text) + "</p>\n"; }

std::string section(const std::string& title, const std::string& caption, const std::string& content) {
  return "<section><h2>" + title + "</h2>" + note(caption) + content + "</section>\n";
}

std::string table(const char* id, std::string_view alignment, const std::vector<Row>& rows) {
  std::string html = fmt::format(R"(<div class="scrolls"><table id="{}"><thead>)", id);
  for (const Row& row : rows) {
    const bool is_heading = &row == &rows.front();
    html += "<tr>";
    for (size_t i = 0; i < row.size(); ++i) {
      html += is_heading ? fmt::format(R"(<th class="{}"><button>{}</button></th>)", alignment[i], escaped(row[i]))
                         : fmt::format(R"(<td class="{}">{}</td>)", alignment[i], escaped(row[i]));
    }
    html += is_heading ? "</tr></thead><tbody>\n" : "</tr>\n";
  }
  return html + "</tbody></table></div>";
}

std::string figures(const Findings& findings) {
  int64_t trials = 0, failed = 0, timed = 0;
  for (const TaskFindings& task : findings.tasks) {
    trials += task.summary.trials;
    failed += task.summary.failed;
    timed += task.default_ms.has_value();
  }
  std::string html;
  const auto add = [&](const std::string& value, const std::string& caption) {
    html += "<div><b>" + value + "</b>" + caption + "</div>";
  };
  if (!findings.history.empty()) {
    const Improvement &first = findings.history.front(), &last = findings.history.back();
    add(format_ms(last.ms),
        timed == std::ssize(findings.tasks) ? "estimated" : "estimated, for the measured tasks only");
    add(format_ms(first.ms), "with default schedules");
    add(fmt::format("{:.2f}×", first.ms / last.ms), "as fast");
    add(format_duration(last.seconds), "of tuning");
  }
  add(grouped(trials), "trials, " + grouped(failed) + " failed");
  add(fmt::format("{} of {}", timed, findings.tasks.size()), "tasks measured");
  return "<div class=\"figures\">" + html + "</div>\n";
}

std::string task_table(const Findings& findings) {
  std::vector<nettune::TaskSummary> summaries;
  std::vector<std::string> defaults{"Default ms"}, failures{"Failed"};
  for (const TaskFindings& task : findings.tasks) {
    summaries.push_back(task.summary);
    defaults.push_back(task.default_ms ? fixed_ms(*task.default_ms) : "-");
    failures.push_back(grouped(task.summary.failed));
  }
  TaskCells cells = task_cells(summaries);
  cells.insert_column("Latency ms", 'r', defaults);
  cells.insert_column("Status", 'r', failures);
  return table("tasks", cells.alignment, cells.rows);
}

std::string size_section(const Findings& findings) {
  if (findings.typical.empty()) return "";
  const TaskCells cells = size_cells(findings.typical);
  return section("Typical sizes", "The other totals on this page are of one run at each of these sizes.",
                 table("sizes", cells.alignment, cells.rows));
}

std::string failure_table(const Findings& findings) {
  constexpr size_t longest_example = 400;
  std::vector<Row> rows{{"Cause", "Trials", "Tasks", "First message"}};
  for (const FailureCause& cause : findings.failures) {
    rows.push_back({cause.name, grouped(cause.count), fmt::format("{}", fmt::join(cause.tasks, ", ")),
                    cause.example.substr(0, longest_example)});
  }
  return findings.failures.empty() ? "" : table("failures", "lrll", rows);
}

std::string port_table(const nettune::Network& network) {
  std::vector<Row> rows{{"Tensor", "Role", "Type", "Shape"}};
  for (const auto& [role, ports] : {std::pair("input", inputs_of(network)), std::pair("output", outputs_of(network))}) {
    for (const nettune::Port& port : ports)
      rows.push_back({port.name, role, type_name(port.type), format_port_shape(port)});
  }
  return table("ports", "llll", rows);
}

}  // namespace

std::string report_page(const nettune::Network& network, const std::string& title, const Findings& findings) {
  std::string setting = fmt::format("nettune {} for {}", release(), findings.target);
  for (const auto& [device, threads, precision] : findings.devices) {
    setting += ", measured on " + device +
               (is_gpu_target(findings.target) ? " in " + precision : " with " + counted(threads, "thread"));
  }
  for (const std::string& warning : findings.warnings) setting += "\nWarning: " + warning;
  return std::string(head) + fmt::format("<title>Tuning of {0}</title>\n<h1>{0}</h1>\n", escaped(title)) +
         note(setting) + figures(findings) + size_section(findings) + "<div class=\"charts\">\n" +
         section("Latency against tuning time",
                 "The dashed line is the default schedules. Pauses between runs are left out.",
                 latency_chart(findings)) +
         section("Where the time goes", "Weight × latency: default in grey, tuned in blue.", share_chart(findings)) +
         section("Roofline", "A larger circle takes more time. The roof is the best that any task reached.",
                 roofline_chart(findings)) +
         section("Where the trials went", "All trials in blue, failed ones in red.", trials_chart(findings)) +
         "</div>\n" +
         section(
             "Failures",
             findings.failures.empty() ? "No trial failed." : "A schedule that failed is never compiled into a model.",
             failure_table(findings)) +
         section("Tasks", "Times are of one run. Click a heading to sort.", task_table(findings)) +
         section("Inputs and outputs", "", port_table(network)) + std::string(sorting);
}

}  // namespace nt::cli
