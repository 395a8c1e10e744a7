#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "api/text/tables.hpp"
#include "cli/report/report.hpp"

namespace nt::cli {
namespace {

constexpr double width = 560, height = 300;
/// The edges of the plot inside a chart.
constexpr double left = 56, right = width - 16, top = 12, bottom = height - 42;
constexpr size_t most_bars = 12, longest_label = 36;
const std::string nothing = "<p class=\"note\">Nothing is measured yet.</p>";

/// Maps values to pixels, with ends at round numbers.
struct Scale {
  static Scale linear(double most, double from, double to) {
    const double rough = std::max(most, 1e-9) / 6, decade = std::pow(10, std::floor(std::log10(rough)));
    const double step = decade * (rough <= decade ? 1 : rough <= 2 * decade ? 2 : rough <= 5 * decade ? 5 : 10);
    Scale scale{false, from, to, {0, step}};
    while (scale.ticks.back() < most) scale.ticks.push_back(step * static_cast<double>(scale.ticks.size()));
    return scale;
  }
  static Scale logarithmic(double least, double most, double from, double to) {
    Scale scale{true, from, to, {std::pow(10, std::floor(std::log10(least)))}};
    while (scale.ticks.back() <= most) scale.ticks.push_back(scale.ticks.back() * 10);
    return scale;
  }
  double operator()(double value) const {
    const double share =
        is_logarithmic ? std::log(value / ticks[0]) / std::log(ticks.back() / ticks[0]) : value / ticks.back();
    return from + share * (to - from);
  }

  bool is_logarithmic;
  double from, to;
  std::vector<double> ticks;
};

std::string svg(const std::string& description, const std::string& content) {
  return fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>)", width, height, description,
                     content);
}

std::string text(double x, double y, const char* anchor, const std::string& words) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor, escaped(words));
}

std::string axes(const Scale& x, const std::string& x_title, const Scale& y, const std::string& y_title) {
  std::string content;
  for (const double tick : x.ticks) {
    content += fmt::format(R"(<path class="grid" d="M{:.1f} {}V{}"/>)", x(tick), top, bottom) +
               text(x(tick), bottom + 16, "middle", fmt::format("{:g}", tick));
  }
  for (const double tick : y.ticks) {
    content += fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/>)", left, y(tick), right) +
               text(left - 6, y(tick) + 4, "end", fmt::format("{:g}", tick));
  }
  return content + text((left + right) / 2, height - 6, "middle", x_title) + "<g transform=\"rotate(-90)\">" +
         text(-(top + bottom) / 2, 12, "middle", y_title) + "</g>";
}

std::string label_of(const TaskFindings& task) { return fmt::format("{}  {}", task.summary.id, task.summary.name); }

/// Two values for each task, one bar above the other.
struct Bars {
  std::string label;
  double upper = 0, lower = 0;
  std::string caption;
};

std::string bar_chart(const std::string& description, std::vector<Bars> rows, const char* upper_class,
                      const char* lower_class) {
  constexpr double start = 240, caption_width = 104, pitch = (height - 16) / most_bars;
  std::erase_if(rows, [](const Bars& row) { return row.upper <= 0; });
  if (rows.empty()) return nothing;
  std::ranges::stable_sort(rows, std::greater(), &Bars::upper);
  double most = 0;
  for (const Bars& row : rows) most = std::max({most, row.upper, row.lower});
  const double unit = (width - start - caption_width) / most;
  std::string content;
  for (size_t i = 0; i < std::min(rows.size(), most_bars); ++i) {
    const auto& [label, upper, lower, caption] = rows[i];
    const double y = pitch * static_cast<double>(i);
    const auto bar = [&](const char* style, double offset, double value) {
      return fmt::format(R"(<rect class="{}" x="{}" y="{:.1f}" width="{:.1f}" height="9"/>)", style, start, y + offset,
                         value * unit);
    };
    content +=
        "<g><title>" + escaped(label) + "</title>" +
        text(0, y + 15, "start", label.size() > longest_label ? label.substr(0, longest_label - 1) + "…" : label) +
        bar(upper_class, 2, upper) + bar(lower_class, 11, lower) +
        text(start + std::max(upper, lower) * unit + 5, y + 15, "start", caption) + "</g>";
  }
  if (rows.size() > most_bars)
    content += text(0, height - 3, "start", fmt::format("and {} more in the table", rows.size() - most_bars));
  return svg(description, content);
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const bool is_special = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    result += is_special ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return result;
}

std::string latency_chart(const Findings& findings) {
  if (findings.history.empty()) return nothing;
  const Improvement &first = findings.history.front(), &last = findings.history.back();
  const double unit = last.seconds > 300 ? 60 : 1;
  const Scale x = Scale::linear(std::max(last.seconds / unit, 1.0), left, right),
              y = Scale::linear(first.ms * 1.05, bottom, top);
  std::string steps = fmt::format("M{} {:.1f}", left, y(first.ms));
  for (const auto& [seconds, ms] : findings.history) steps += fmt::format("H{:.1f}V{:.1f}", x(seconds / unit), y(ms));
  return svg("Estimated latency against tuning time",
             axes(x, unit == 1 ? "Seconds of tuning" : "Minutes of tuning", y, "Estimated latency, ms") +
                 fmt::format(R"(<path class="limit" d="M{} {:.1f}H{}"/><path class="line" d="{}"/>)", left, y(first.ms),
                             right, steps));
}

std::string share_chart(const Findings& findings) {
  double network_ms = 0;
  for (const TaskFindings& task : findings.tasks) network_ms += total_ms(task.summary);
  std::vector<Bars> rows;
  for (const TaskFindings& task : findings.tasks) {
    const double tuned = total_ms(task.summary), before = task.default_total_ms();
    rows.push_back(
        {label_of(task), before, tuned, fmt::format("{}, {:.0f}%", format_ms(tuned), 100 * tuned / network_ms)});
  }
  return bar_chart("Each task's time with default and tuned schedules", std::move(rows), "default", "tuned");
}

std::string trials_chart(const Findings& findings) {
  std::vector<Bars> rows;
  for (const TaskFindings& task : findings.tasks) {
    const int64_t trials = task.summary.trials, failed = task.summary.failed;
    rows.push_back({label_of(task), static_cast<double>(trials), static_cast<double>(failed),
                    grouped(trials) + (failed > 0 ? ", " + grouped(failed) + " failed" : "")});
  }
  return bar_chart("Trials of each task", std::move(rows), "tuned", "failed");
}

std::string roofline_chart(const Findings& findings) {
  struct Point {
    const TaskFindings* task;
    double intensity, rate;
  };
  std::vector<Point> points;
  double network_ms = 0, bandwidth = 0;
  for (const TaskFindings& task : findings.tasks) {
    const double ms = task.summary.latency_ms.value_or(0);
    const Point point{&task, task.summary.flops / task.bytes, task.summary.flops / ms / 1e6};
    network_ms += total_ms(task.summary);
    if (!std::isnormal(point.rate)) continue;
    points.push_back(point);
    bandwidth = std::max(bandwidth, point.rate / point.intensity);
  }
  if (points.empty()) return nothing;
  const auto [sparse, dense] = std::ranges::minmax(points, {}, &Point::intensity);
  const auto [slow, fast] = std::ranges::minmax(points, {}, &Point::rate);
  const Scale x = Scale::logarithmic(sparse.intensity, dense.intensity, left, right),
              y = Scale::logarithmic(slow.rate, fast.rate, bottom, top);
  const double foot = std::max(x.ticks[0], y.ticks[0] / bandwidth);
  std::string content = axes(x, "Operations for each byte of inputs and output", y, "GFLOP/s") +
                        fmt::format(R"(<path class="limit" d="M{:.1f} {:.1f}L{:.1f} {:.1f}H{}"/>)", x(foot),
                                    y(foot * bandwidth), x(fast.rate / bandwidth), y(fast.rate), right);
  for (const auto& [task, intensity, rate] : points) {
    content += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{:.1f}"><title>{}: {:.1f} GFLOP/s</title></circle>)",
                           x(intensity), y(rate), 3 + 14 * std::sqrt(total_ms(task->summary) / network_ms),
                           escaped(label_of(*task)), rate);
  }
  return svg("Roofline",
             content + text(right - 4, bottom - 8, "end",
                            fmt::format("Best reached: {:.3g} GFLOP/s, {:.3g} GB/s", fast.rate, bandwidth)));
}

}  // namespace nt::cli
