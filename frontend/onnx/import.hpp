// The ONNX importer.
#pragma once

#include <filesystem>
#include <string_view>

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

}  // namespace nt
