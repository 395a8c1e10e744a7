#include "opsched/log/log.hpp"

#include <fmt/core.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory_resource>
#include <unordered_set>

#include "graph/base/error.hpp"

namespace nt {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
/// Far above any task's definition. A longer line is read in pieces, so a file with no line ends fits in memory.
constexpr size_t max_line_bytes = 64 << 20;
constexpr size_t read_bytes = 1 << 20;
constexpr size_t listed_lines = 5;

/// Crashes can leave runs of zero bytes in a file.
std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks(" \t\r\n\0\x1a", 6);
  for (;;) {
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(blanks)));
    if (!text.starts_with(byte_order_mark)) break;
    text.remove_prefix(byte_order_mark.size());
  }
  for (;;) {
    text = text.substr(0, text.find_last_not_of(blanks) + 1);
    if (!text.ends_with(byte_order_mark)) return text;
    text.remove_suffix(byte_order_mark.size());
  }
}

/// Calls `see` with each line and its number, until it returns false.
void for_each_line(const std::string& path, const std::function<bool(std::string_view, int64_t)>& see) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) throw InputError(path + " is a folder, not a log");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw InputError("cannot open the log " + path + ": " + strerror(errno));
  std::string pending;
  for (int64_t number = 1; file;) {
    const size_t kept = pending.size();
    pending.resize(kept + read_bytes);
    file.read(pending.data() + kept, read_bytes);
    if (file.bad()) throw Failure("cannot read the log " + path + ": " + strerror(errno));
    pending.resize(kept + file.gcount());
    size_t start = 0;
    for (size_t end = pending.find('\n', kept); end != std::string::npos; end = pending.find('\n', start)) {
      if (!see(std::string_view(pending).substr(start, end - start), number++)) return;
      start = end + 1;
    }
    pending.erase(0, start);
    if (!file || pending.size() > max_line_bytes) {
      if (!see(pending, number)) return;
      pending.clear();
    }
  }
}

/// Reads one file, and remembers what it could not use.
class FileReader {
 public:
  FileReader(const std::string& path, std::function<void(ParsedLine&, std::string_view)> keep)
      : path_(path), keep_(std::move(keep)) {}

  void read(bool whole) {
    for_each_line(path_, [&](std::string_view line, int64_t number) {
      read_line(trimmed(line), number);
      return whole || !is_ours_;
    });
    if (!is_ours_ && damaged_ > 0 && !only_torn_) throw InputError(path_ + " is not a nettune log" + foreign_hint());
  }

  bool saw_newer() const { return newer_ > 0; }

  std::string warning() const {
    const int64_t skipped = damaged_ + newer_;
    if (skipped == 0) return {};
    std::string text = fmt::format("{}:{}: skipped {} {} line{}", path_, lines_[0], skipped,
                                   newer_ == 0 ? "damaged" : "unreadable", skipped == 1 ? "" : "s");
    if (skipped > 1) {
      for (size_t i = 0; i < lines_.size(); ++i) text += (i == 0 ? " (" : ", ") + std::to_string(lines_[i]);
      text += skipped > std::ssize(lines_) ? " and more)" : ")";
    }
    if (newer_ > 0) text += fmt::format(", {} of them written by a newer release of nettune", newer_);
    return text + "; every other record is used";
  }

 private:
  void read_line(std::string_view line, int64_t number) {
    if (line.empty()) return;
    bool damaged = false, newer = false;
    const auto take = [&](std::string_view text) {
      ParsedLine parsed = parse_line(text);
      const auto* unreadable = std::get_if<Unreadable>(&parsed);
      if (unreadable && !unreadable->newer) return false;
      is_ours_ = true;
      newer |= unreadable != nullptr;
      if (!unreadable) keep_(parsed, text);
      return true;
    };
    if (!take(line)) {
      // A record may follow a torn one, or the last line of another log, with no line end between them.
      for (std::string_view rest = line; !rest.empty();) {
        const size_t end = std::min(rest.size(), rest.find(record_start, 1));
        damaged |= !take(trimmed(rest.substr(0, end)));
        rest.remove_prefix(end);
      }
    }
    if (!damaged && !newer) return;
    if (lines_.empty()) first_skipped_ = line.substr(0, 4096);
    if (lines_.size() < listed_lines) lines_.push_back(number);
    ++(newer ? newer_ : damaged_);
    only_torn_ &= line.starts_with(record_start) || record_start.starts_with(line);
  }

  std::string foreign_hint() const {
    const auto has = [&](std::string_view text) { return first_skipped_.find(text) != std::string::npos; };
    if (first_skipped_.starts_with("\xFF\xFE") || first_skipped_.starts_with("\xFE\xFF") ||
        has(std::string_view("n\0e\0t\0t\0u\0n\0e", 13))) {
      return ": it is UTF-16 text\n  if it was one, convert it back with: iconv -f UTF-16 -t UTF-8";
    }
    if (first_skipped_.starts_with("\x1F\x8B")) return ": it is compressed\n  if it holds one, unpack it with gunzip";
    if ((has("\"i\":") && has("\"r\":")) || (has("\"input\":") && has("\"config\":"))) {
      return ": it looks like a TVM log, whose schedules do not carry over\n  name another file with --log";
    }
    return ": none of its lines is a nettune record";
  }

  std::string path_;
  std::function<void(ParsedLine&, std::string_view)> keep_;
  bool is_ours_ = false;
  bool only_torn_ = true;  ///< Every skipped line starts as our records do.
  int64_t damaged_ = 0, newer_ = 0;
  std::vector<int64_t> lines_;
  std::string first_skipped_;
};

}  // namespace

const History* Log::history(const std::string& key, const Setting& setting) const {
  const auto task = tasks.find(key);
  if (task == tasks.end()) return nullptr;
  const auto found = task->second.histories.find(setting);
  return found == task->second.histories.end() ? nullptr : &found->second;
}

Log read_logs(const std::vector<std::string>& paths, const SeeRecord& see) {
  Log log;
  std::pmr::monotonic_buffer_resource id_memory;  // Freed whole, so that it leaves no holes between the trials.
  std::pmr::unordered_set<std::pmr::string> ids(&id_memory);
  const auto history_of = [&](const auto& record) -> History& {
    LoggedTask& logged = log.tasks[record.key];
    if (logged.task.key.empty()) logged.task.key = record.key;
    return logged.histories[record.setting];
  };
  const auto keep = [&](ParsedLine& parsed, std::string_view text) {
    auto* trial = std::get_if<Trial>(&parsed);
    auto* comparison = std::get_if<Comparison>(&parsed);
    const auto* task = std::get_if<TaskRecord>(&parsed);
    const bool is_new = task ? log.tasks[task->key].task.definition != task->definition
                             : ids.emplace(trial ? trial->id : comparison->id).second;
    if (!is_new) return;
    if (see) see(parsed, text);
    if (task) log.tasks[task->key].task = *task;
    if (trial) history_of(*trial).trials.push_back(std::move(*trial));
    if (comparison) history_of(*comparison).comparisons.push_back(std::move(*comparison));
  };
  for (const std::string& path : paths) {
    FileReader reader(path, keep);
    reader.read(true);
    log.has_newer_records |= reader.saw_newer();
    if (std::string warning = reader.warning(); !warning.empty()) log.warnings.push_back(std::move(warning));
  }
  return log;
}

bool looks_like_log(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
  std::string start(4096, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return trimmed(start).starts_with(record_start) || start.find("\n" + std::string(record_start)) != std::string::npos;
}

void check_is_log(const std::string& path) {
  FileReader(path, [](ParsedLine&, std::string_view) {}).read(false);
}

}  // namespace nt
