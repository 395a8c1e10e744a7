#include "frontend/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "graph/ops/operands.hpp"

namespace nt {

using ops::require;

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  int error = errno;
  require(descriptor >= 0 || error != ENOENT, "{} does not exist", path.string());
  require(descriptor >= 0, "cannot read {}: {}", path.string(), std::strerror(error));
  struct stat status{};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  size_ = regular ? status.st_size : 0;
  ssize_t copied = 0;
  if (size_ > most_copied_bytes) {
    data_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
  } else if (size_ > 0) {
    copy_.resize(size_);
    copied = read(descriptor, copy_.data(), size_);
  }
  error = errno;
  close(descriptor);
  require(regular, "{} is {}", path.string(), S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  require(data_ != MAP_FAILED && copied >= 0, "cannot read {}: {}", path.string(), std::strerror(error));
  require(copied == std::ssize(copy_), "{} was truncated while it was being read", path.string());
}

MappedFile::~MappedFile() {
  if (data_) munmap(data_, size_);
}

void require_real_content(std::string_view bytes, const std::filesystem::path& path) {
  require(!bytes.empty(), "{} is empty", path.string());
  require(!bytes.starts_with("version https://git-lfs"),
          "{} is a Git LFS pointer, not the file that it stands for\n  fetch the file with: git lfs pull",
          path.string());
}

}  // namespace nt
