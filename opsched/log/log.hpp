// What a set of logs knows, in memory.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "opsched/log/record.hpp"

namespace nt {

/// The records of one task in one setting, in the order read.
struct History {
  std::vector<Trial> trials;
  std::vector<Comparison> comparisons;
};

struct LoggedTask {
  TaskRecord task;  ///< The definition is empty if its line was lost.
  std::map<Setting, History> histories;
};

struct Log {
  std::map<std::string, LoggedTask> tasks;  ///< By key.
  std::vector<std::string> warnings;        ///< At most one for each file.
  bool has_newer_records = false;           ///< Skipped, as a later release wrote them.

  /// Null if there is none.
  const History* history(const std::string& key, const Setting& setting) const;
};

using SeeRecord = std::function<void(const ParsedLine&, std::string_view text)>;

/// Keeps every intact record, once however often it occurs. An empty file is an empty log. A file that is missing,
/// or is not a nettune log, is an InputError.
/// `see`, if set, is shown each record that is kept, with its text.
Log read_logs(const std::vector<std::string>& paths, const SeeRecord& see = {});

/// Whether the path names a file that starts as a log does. It reads only that start.
bool looks_like_log(const std::string& path);

/// Refuses, as read_logs does, a file that is not a nettune log, but reads only as far as the first record.
void check_is_log(const std::string& path);

}  // namespace nt
