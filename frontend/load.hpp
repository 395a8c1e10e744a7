// Opens a model file of any supported format.
#pragma once

#include <filesystem>

#include "frontend/options.hpp"
#include "graph/graph.hpp"

namespace nt {

/// The content decides the format, not the extension. Whatever is not a usable model is an InputError.
Graph load_model_file(const std::filesystem::path& path, const ImportOptions& options = {});
Graph load_model_bytes(std::string_view bytes, const ImportOptions& options = {});

/// The file that makes a folder a SavedModel.
std::optional<std::filesystem::path> saved_model_in(const std::filesystem::path& folder);

}  // namespace nt
