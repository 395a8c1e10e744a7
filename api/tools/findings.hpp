// What the logs say of a network's tuning, in the form that the report shows.
#pragma once

#include <set>

#include "nettune/nettune.hpp"

namespace nt {

struct TaskFindings {
  nettune::TaskSummary summary;
  std::optional<double> default_ms;  ///< Known if the summary has a latency.
  double bytes = 0;                  ///< Of its inputs and its output.

  double default_total_ms() const { return static_cast<double>(summary.weight) * default_ms.value_or(0); }
};

/// The estimate falls to `ms` after this much tuning.
struct Improvement {
  double seconds = 0;
  double ms = 0;
};

struct FailureCause {
  std::string name;  ///< The outcome, as the log spells it.
  int64_t count = 0;
  std::set<int> tasks;
  std::string example;
};

struct Findings {
  std::string target;
  int threads = 0;
  std::vector<TaskFindings> tasks;
  /// The device, the thread count and the precision of each setting that a latency comes from.
  std::set<std::tuple<std::string, int, std::string>> devices;
  /// How the estimate fell during tuning, starting from default schedules. It counts only tasks that have a latency.
  std::vector<Improvement> history;
  std::vector<FailureCause> failures;
  std::vector<std::string> warnings;
  std::vector<nettune::TypicalRun> typical;
};

/// Gathers the findings, and writes the page that `render` makes of them. The file appears whole or not at all.
Findings write_report(const nettune::Network& network, const nettune::CompileOptions& options, const std::string& path,
                      const std::function<std::string(const Findings&)>& render);

}  // namespace nt
