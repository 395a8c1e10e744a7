// A file mapped read-only, so that weights cost memory only when they are read. A small one is copied.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace nt {

class MappedFile {
 public:
  /// A mapping shows later changes to its file, so whoever keeps one has to watch for them. Up to this size a copy
  /// costs little, and needs no watching.
  static constexpr size_t most_copied_bytes = 16 << 20;

  /// Throws InputError unless the path is a readable, regular file.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return data_ ? std::string_view(static_cast<const char*>(data_), size_) : copy_; }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
  std::string copy_;
};

/// Refuses what is left of a file that was never properly fetched: nothing, or a Git LFS pointer.
void require_real_content(std::string_view bytes, const std::filesystem::path& path);

}  // namespace nt
