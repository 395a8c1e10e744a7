#include "opsched/log/writer.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "graph/base/error.hpp"
#include "opsched/log/lock.hpp"

namespace nt {
namespace {

std::set<std::string> defined_keys(const std::string& path) {
  std::set<std::string> keys;
  std::ifstream file(path, std::ios::binary);
  for (std::string line; std::getline(file, line);) {
    if (line.find("\"definition\"") == std::string::npos) continue;
    const ParsedLine parsed = parse_line(line);
    if (const auto* task = std::get_if<TaskRecord>(&parsed)) keys.insert(task->key);
  }
  return keys;
}

bool ends_inside_line(int file) {
  struct stat status{};
  char last = '\n';
  return fstat(file, &status) == 0 && status.st_size > 0 && pread(file, &last, 1, status.st_size - 1) == 1 &&
         last != '\n';
}

}  // namespace

LogAppender::LogAppender(std::string path) : path_(std::move(path)) { open_file(); }

void LogAppender::open_file() {
  if (std::error_code ignored; std::filesystem::exists(path_, ignored)) check_is_log(path_);
  defined_ = defined_keys(path_);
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
