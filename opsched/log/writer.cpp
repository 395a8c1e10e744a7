#include "opsched/log/writer.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstring>
#include <filesystem>

#include "graph/base/error.hpp"
#include "opsched/log/lock.hpp"

namespace nt {
namespace {

bool ends_inside_line(int file) {
  struct stat status{};
  char last = '\n';
  return fstat(file, &status) == 0 && status.st_size > 0 && pread(file, &last, 1, status.st_size - 1) == 1 &&
         last != '\n';
}

}  // namespace

LogAppender::LogAppender(std::string path) : path_(std::move(path)) { open_file(); }

void LogAppender::open_file() {
  defined_.clear();
  const auto note_definition = [&](const ParsedLine& record, std::string_view) {
    if (const auto* task = std::get_if<TaskRecord>(&record)) defined_.insert(task->key);
  };
  if (std::error_code ignored; std::filesystem::exists(path_, ignored))
    read_logs({path_}, {.keys = std::set<std::string>(), .see = note_definition});
  file_ = runtime::Descriptor(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file_ && errno == ENOENT) throw InputError("cannot write the log " + path_ + ": its folder does not exist");
  if (!file_) throw Failure("cannot write the log " + path_ + ": " + strerror(errno));
}

void LogAppender::define(const WeightedTask& task) {
  if (defined_.contains(task.key)) return;
  write(to_line(TaskRecord{task.key, task.task.name, serialize(task.task)}));
  defined_.insert(task.key);
}

void LogAppender::write(std::string line) {
  while (!lock_log(file_, path_)) open_file();
  if (ends_inside_line(file_.number())) line.insert(0, "\n");
  const int error = file_.write_all(line) ? 0 : errno;
  flock(file_.number(), LOCK_UN);
  if (error != 0) throw Failure("cannot write the log " + path_ + ": " + strerror(error));
}

}  // namespace nt
