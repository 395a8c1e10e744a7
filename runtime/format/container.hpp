// The model file (.ntm): a 64-byte header, then the weights, the code and the manifest.
//
// The header is eight little-endian 64-bit words: the magic bytes, the format version, the sizes of the three
// sections, two zeros, and the XXH3 checksum of the sections followed by the first seven words. The weights come
// first so that they can be written as they are made.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/format/manifest.hpp"
#include "runtime/format/replacing_file.hpp"
#include "runtime/pages.hpp"

namespace nt::runtime {

/// A checked copy of a model file, so whatever happens to the file later does not matter. Equal files that are open
/// at once share one copy.
struct ModelFile {
  std::shared_ptr<const Pages> content;
  std::string_view weights;
  std::string_view code;
  Manifest manifest;
};

/// Runs none of the file's code, so it opens models for any target.
ModelFile open_model_file(const std::string& path);

class ModelWriter {
 public:
  explicit ModelWriter(const std::string& path);
  ~ModelWriter();

  /// Gives the offset of the bytes among the weights. Equal bytes are stored once.
  int64_t add_weights(std::string_view bytes);
  /// Only now does the file appear at its path.
  void finish(std::string_view code, const Manifest& manifest);

 private:
  struct Checksum;
  void append(std::string_view bytes);

  ReplacingFile file_;
  std::unique_ptr<Checksum> checksum_;
  int64_t weight_bytes_ = 0;
  std::map<std::array<uint64_t, 3>, int64_t> offsets_;  ///< By size and 128-bit hash.
};

}  // namespace nt::runtime
