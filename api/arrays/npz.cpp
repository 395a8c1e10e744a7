#include "api/arrays/npz.hpp"

#include <zip.h>

#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <memory>

#include "api/arrays/npy.hpp"
#include "graph/base/error.hpp"

namespace nt {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

constexpr std::string_view extension = ".npy";
/// Every entry gets this date, so that equal arrays give equal bytes. A ZIP date can hold it (1981) in every time zone.
constexpr time_t entry_time = 347155200;
/// An archive with no entries, for which libzip would write nothing.
constexpr std::string_view empty_archive("PK\5\6\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 22);

Array read_entry(zip_t* archive, const zip_stat_t& entry, const std::string& what) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file) throw InputError(what + " cannot be read: " + zip_strerror(archive));
  const auto read = [&](void* buffer, size_t bytes) {
    const zip_int64_t count = zip_fread(file.get(), buffer, bytes);
    if (count < 0) throw InputError(what + " is damaged: " + zip_file_strerror(file.get()));
    return static_cast<size_t>(count);
  };
  Array array = read_npy(what, entry.size, [&](void* buffer, size_t bytes) {
    if (read(buffer, bytes) != bytes) throw InputError(what + " is truncated");
  });
  // The entry's CRC is checked only on reading past its end.
  if (char extra = 0; read(&extra, 1) != 0) throw InputError(what + " is damaged: it is longer than the archive says");
  return array;
}

std::map<std::string, Array> read_npz(const std::string& path) {
  const Archive archive(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard);
  if (!archive) throw InputError(path + " is a truncated or damaged .npz archive");
  std::map<std::string, Array> arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), index, 0, &entry) != 0) {
      throw InputError(path + " is damaged: " + zip_strerror(archive.get()));
    }
    std::string name = entry.name;
    if (name.ends_with(extension)) name.resize(name.size() - extension.size());
    const std::string what = "\"" + name + "\" in " + path;
    if (!arrays.emplace(name, read_entry(archive.get(), entry, what)).second) throw InputError(what + " occurs twice");
  }
  return arrays;
}

}  // namespace

ArrayFile read_array_file(const std::string& path) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (error) throw InputError("cannot open " + path + ": " + error.message());
  if (!is_regular_file(status))
    throw InputError(path + (is_directory(status) ? " is a folder" : " is not a regular file"));
  std::ifstream file(path, std::ios::binary);
  if (!file) throw InputError("cannot open " + path + ": " + strerror(errno));
  const uint64_t size = std::filesystem::file_size(path);
  if (size == 0) throw InputError(path + " is empty");

  const auto read = [&](void* buffer, size_t bytes) {
    if (!file.read(static_cast<char*>(buffer), static_cast<std::streamsize>(bytes)))
      throw InputError("cannot read " + path);
  };
  std::string start(std::min<uint64_t>(size, npy_magic.size()), '\0');
  read(start.data(), start.size());
  if (start.starts_with("PK")) return read_npz(path);
  if (start != npy_magic) {
    throw InputError(path + " is not a NumPy .npz or .npy file\n  save the inputs by name with numpy.savez");
  }
  file.seekg(0);
  return read_npy(path, size, read);
}

std::string to_npz(const std::map<std::string, Array>& arrays) {
  if (arrays.empty()) return std::string(empty_archive);
  const auto require = [](bool succeeded) {
    if (!succeeded) throw Failure("cannot make the .npz archive: out of memory, or a name is not valid UTF-8");
  };
  const std::unique_ptr<zip_source_t, decltype(&zip_source_free)> memory(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  require(memory != nullptr);
  std::deque<std::string> contents;
  Archive archive(zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr), zip_discard);
  require(archive != nullptr);
  zip_source_keep(memory.get());  // The archive has taken over one reference.
  for (const auto& [name, array] : arrays) {
    const std::string& content = contents.emplace_back(to_npy(array));
    zip_source_t* source = zip_source_buffer(archive.get(), content.data(), content.size(), 0);
    require(source != nullptr);
    const zip_int64_t index =
        zip_file_add(archive.get(), (name + std::string(extension)).c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    require(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
            zip_file_set_mtime(archive.get(), index, entry_time, 0) == 0);
  }
  require(zip_close(archive.get()) == 0);
  static_cast<void>(archive.release());  // Closing freed it.
  contents.clear();

  zip_stat_t status;
  require(zip_source_stat(memory.get(), &status) == 0 && zip_source_open(memory.get()) == 0);
  std::string bytes(status.size, '\0');
  require(zip_source_read(memory.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  zip_source_close(memory.get());
  return bytes;
}

}  // namespace nt
