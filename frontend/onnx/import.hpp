// The ONNX importer.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "frontend/options.hpp"
#include "graph/graph.hpp"

namespace nt {

/// The operator sets whose meaning the importer knows.
constexpr int oldest_onnx_opset = 7;
constexpr int newest_onnx_opset = 29;

/// External weights are mapped from the model's folder. Whatever cannot be imported exactly is an InputError.
Graph import_onnx(const std::filesystem::path& path, const ImportOptions& options = {});
/// From a serialised ModelProto, which cannot have external weights.
Graph import_onnx_bytes(std::string_view bytes, const ImportOptions& options = {});

struct OnnxOperator {
  std::string_view name;
  std::string_view family;
  std::string_view limits;  ///< Empty if the whole operator is supported.
};

/// Every operator that imports, by name.
std::vector<OnnxOperator> onnx_operators();

}  // namespace nt
