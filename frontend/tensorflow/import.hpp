// The TensorFlow importer. Whatever cannot be imported exactly is an InputError.
#pragma once

#include <filesystem>
#include <string_view>

#include "frontend/options.hpp"
#include "graph/graph.hpp"

namespace nt {

/// From a GraphDef in binary or text form. `name` is for errors.
Graph import_frozen_graph(std::string_view bytes, const std::string& name, const ImportOptions& options = {});
/// From saved_model.pb or saved_model.pbtxt. Variables are mapped from the folder beside it.
Graph import_saved_model(const std::filesystem::path& file, const ImportOptions& options = {});

}  // namespace nt
