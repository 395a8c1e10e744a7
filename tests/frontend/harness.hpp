// Makes ONNX models for tests, and runs imported graphs.
#pragma once

#include <filesystem>
#include <string>

#include "frontend/onnx/import.hpp"

namespace nt::testing {

/// The one place where these tests run a graph: through generated code.
std::vector<Array> run_graph(const Graph& graph, const std::vector<Array>& inputs);

/// A serialised model, from a graph (and any functions after it) in ONNX's text form. "local" is a known domain.
std::string model_from_text(const std::string& graph, int opset = 17);
/// A serialised model from Protocol Buffers' text form, for what ONNX's cannot say.
std::string model_from_fields(const std::string& fields);
/// The serialised model with an initializer of these values added, which turns an input of that name into a constant.
std::string with_initializer(const std::string& model, const std::string& name, const Array& values);
/// Reads a serialised TensorProto.
Array read_tensor_file(const std::filesystem::path& path);

/// A new, empty folder, which goes with the object.
struct ScratchFolder {
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path); }

  std::filesystem::path write(const std::string& name, std::string_view bytes) const;

  std::filesystem::path path;
};

}  // namespace nt::testing
