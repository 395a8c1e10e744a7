#include "opsched/log/merge.hpp"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <unordered_set>

#include "graph/base/error.hpp"
#include "opsched/log/lock.hpp"
#include "opsched/log/ranking.hpp"
#include "runtime/format/replacing_file.hpp"

namespace nt {
namespace {

constexpr size_t flush_bytes = 1 << 20;

using Ids = std::unordered_set<std::string>;

/// Keeps tuners from appending while it lives. Empty if there is no such file.
runtime::Descriptor hold(const std::string& path) {
  for (;;) {
    runtime::Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK));
    if (!file || lock_log(file, path)) return file;
  }
}

Ids ids_in(const Log& log, Keep keep) {
  Ids ids;
  const auto add = [&](const History& history) {
    for (const Trial& trial : history.trials) ids.insert(trial.id);
    for (const Comparison& comparison : history.comparisons) ids.insert(comparison.id);
  };
  for (const auto& [key, logged] : log.tasks) {
    for (const auto& [setting, history] : logged.histories)
      keep == Keep::all ? add(history) : add(decisive_part(history));
  }
  return ids;
}

void check_nothing_is_lost(const std::vector<std::string>& inputs, const Log& log, const std::string& output,
                           Keep keep) {
  std::error_code ignored;
  if (!std::filesystem::exists(output, ignored)) return;
  const auto is_output = [&](const std::string& input) { return std::filesystem::equivalent(input, output, ignored); };
  if (std::ranges::any_of(inputs, is_output)) {
    if (keep == Keep::all && log.warnings.empty()) return;
    throw InputError("the output " + output + " would replace an input, and lose " +
                     (keep == Keep::all ? "lines that could not be read" : "most of its trials") +
                     "\n  name another file");
  }
  const Log old = read_logs({output});
  const Ids known = ids_in(log, Keep::all);
  const auto is_known = [&](const std::string& id) { return known.contains(id); };
  if (old.warnings.empty() && std::ranges::all_of(ids_in(old, Keep::all), is_known)) return;
  throw InputError("the output " + output + " has records that the inputs lack, and they would be lost\n" +
                   "  name another file, or merge that one too");
}

}  // namespace

MergedLog merge_logs(const std::vector<std::string>& inputs, const std::string& output, Keep keep) {
  struct Line {
    std::string id;  ///< Empty for a task's.
    bool is_trial = false;
    std::string text;
  };
  std::vector<Line> lines;
  runtime::ReplacingFile file(output);
  const runtime::Descriptor lock = hold(output);
  const Log log = read_logs(inputs, [&](const ParsedLine& record, std::string_view text) {
    const auto* trial = std::get_if<Trial>(&record);
    const auto* comparison = std::get_if<Comparison>(&record);
    lines.push_back({trial ? trial->id : comparison ? comparison->id : "", trial != nullptr, std::string(text)});
  });
  if (log.has_newer_records) {
    throw InputError(
        "the logs hold records from a newer release of nettune, which rewriting would lose\n"
        "  use that release, or join the logs with cat");
  }
  check_nothing_is_lost(inputs, log, output, keep);

  MergedLog merged{std::ssize(log.tasks), 0, log.warnings};
  const Ids bests = keep == Keep::bests ? ids_in(log, keep) : Ids();
  std::string pending;
  for (const Line& line : lines) {
    if (keep == Keep::bests && !line.id.empty() && !bests.contains(line.id)) continue;
    merged.trials += line.is_trial;
    pending += line.text + "\n";
    if (pending.size() >= flush_bytes) file.append(std::exchange(pending, {}));
  }
  file.append(pending);
  file.commit();
  return merged;
}

}  // namespace nt
