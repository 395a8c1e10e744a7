// Notices when a file is written after a network has mapped its weights from it.
#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

#include "runtime/descriptor.hpp"

namespace nt {

/// The files are held open, so one that is only renamed, replaced by renaming or deleted counts as unchanged. The
/// mapping still has its old content.
class WeightFiles {
 public:
  WeightFiles() = default;
  /// Of a model's files, watches those that are too large to have been copied.
  explicit WeightFiles(const std::vector<std::string>& paths);

  /// Throws InputError if one has been written since.
  void check_unchanged() const;

 private:
  struct Watched {
    std::string path;
    runtime::Descriptor file;
    struct stat status;
  };

  std::vector<Watched> files_;
};

}  // namespace nt
