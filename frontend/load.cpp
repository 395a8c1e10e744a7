#include "frontend/load.hpp"

#include <algorithm>

#include "frontend/mapped_file.hpp"
#include "frontend/onnx/import.hpp"
#include "frontend/tensorflow/import.hpp"
#include "frontend/tensorflow/model.hpp"
#include "graph/ops/operands.hpp"

namespace nt {
namespace {

namespace fs = std::filesystem;
using ops::require;

/// A format that is often mistaken for a model that can be imported.
struct Foreign {
  std::string what;  ///< Empty for any other.
  std::string way_out = "export the network to ONNX, or as a TensorFlow SavedModel";
};

Foreign foreign_format(std::string_view bytes, const std::string& name) {
  const std::string from_keras =
      fmt::format("export it with: keras.saving.load_model(\"{}\").export(\"saved_model\")", name);
  const std::string from_torch =
      "load it into its model, and export that with: torch.onnx.export(model.eval(), (example,), \"model.onnx\")";
  if (bytes.starts_with("PK\x03\x04")) {
    // An archive lists its members at its end.
    const std::string_view members = bytes.substr(bytes.size() - std::min<size_t>(bytes.size(), 1 << 20));
    const auto has = [&](std::string_view member) { return members.find(member) != std::string_view::npos; };
    if (has("model.weights.h5") || has("model.weights.npz")) return {"a Keras model", from_keras};
    if (has("data.pkl") || has("archive_format")) return {"a PyTorch file", from_torch};
    return {"a ZIP archive", "unpack it, if it holds a model"};
  }
  if (bytes.starts_with("\x80\x02") || bytes.starts_with("\x80\x04"))
    return {"a Python pickle, such as an older PyTorch file", from_torch};
  if (bytes.starts_with("\x89HDF")) return {"an HDF5 file, such as a Keras model", from_keras};
  if (bytes.starts_with("GGUF")) return {"a GGUF file"};
  if (bytes.starts_with("\x1f\x8b")) return {"compressed with gzip", "unpack it first"};
  if (bytes.starts_with("<!") || bytes.starts_with("<html")) return {"a web page", "download the file itself"};
  if (bytes.size() > 10 && bytes.substr(4, 4) == "TFL3") {
    return {"a TensorFlow Lite model", fmt::format("give the SavedModel that it was made from, or convert it with: "
                                                   "python -m tf2onnx.convert --tflite {} --output model.onnx",
                                                   name)};
  }
  if (bytes.size() > 10 && bytes.substr(4, 6) == std::string_view("\0\0\0\0{\"", 6))
    return {"a safetensors file", from_torch};
  return {};
}

void require_no_signature(const ImportOptions& options) {
  require(options.signature.empty(), "--signature applies only to a TensorFlow SavedModel");
}

Graph load_folder(const fs::path& folder, const ImportOptions& options) {
  if (const auto file = saved_model_in(folder)) return import_saved_model(*file, options);
  throw InputError(fmt::format("{} is a folder, but not a SavedModel: it has no saved_model.pb", folder.string()));
}

}  // namespace

std::optional<fs::path> saved_model_in(const fs::path& folder) {
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (std::error_code ignored; fs::exists(folder / name, ignored)) return folder / name;
  }
  return std::nullopt;
}

Graph load_model_file(const fs::path& path, const ImportOptions& options) {
  if (std::error_code ignored; fs::is_directory(path, ignored)) return load_folder(path, options);
  const MappedFile file(path);
  const Foreign foreign = foreign_format(file.bytes(), path);
  require(foreign.what.empty(), "{} is {}, which cannot be imported\n  {}", path.string(), foreign.what,
          foreign.way_out);
  const tensorflow::Format format = tensorflow::recognise(file.bytes());
  if (format == tensorflow::Format::graph) return import_frozen_graph(file.bytes(), path, options);
  if (format == tensorflow::Format::saved_model) return import_saved_model(path, options);
  require_no_signature(options);
  return import_onnx(path, options);
}

Graph load_model_bytes(std::string_view bytes, const ImportOptions& options) {
  const tensorflow::Format format = tensorflow::recognise(bytes);
  if (format == tensorflow::Format::graph) return import_frozen_graph(bytes, "the data", options);
  require(format != tensorflow::Format::saved_model,
          "a SavedModel's variables are in its folder; give the path of that");
  require_no_signature(options);
  return import_onnx_bytes(bytes, options);
}

}  // namespace nt
