#include "api/weight_files.hpp"

#include <fcntl.h>

#include <cstring>

#include "frontend/mapped_file.hpp"
#include "graph/base/error.hpp"

namespace nt {

WeightFiles::WeightFiles(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0 || status.st_size <= MappedFile::most_copied_bytes) continue;
    runtime::Descriptor file(open(path.c_str(), O_PATH | O_CLOEXEC));
    if (!file) throw Failure("cannot keep " + path + " open: " + strerror(errno));
    files_.push_back({path, std::move(file), status});
  }
}

void WeightFiles::check_unchanged() const {
  for (const auto& [path, file, before] : files_) {
    struct stat now{};
    if (fstat(file.number(), &now) == 0 && now.st_size == before.st_size &&
        now.st_mtim.tv_sec == before.st_mtim.tv_sec && now.st_mtim.tv_nsec == before.st_mtim.tv_nsec) {
      continue;
    }
    throw InputError("the weights in " + path +
                     " have changed since the model was imported\n  import it again; its tuning log still serves");
  }
}

}  // namespace nt
