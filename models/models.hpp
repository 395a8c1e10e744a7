// The built-in networks. Their weights are seeded, not trained: they are for tuning and timing with no download.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.hpp"

namespace nt {

namespace models {
class Layers;
}

struct BuiltinModel {
  std::string_view name;
  std::string_view description;
  std::map<std::string, Extent> dims;  ///< The dimensions that may be set, with their defaults.
  void (*build)(models::Layers& net, const std::map<std::string, Extent>& dims);
};

const std::vector<BuiltinModel>& builtin_models();
bool is_builtin(std::string_view name);
/// An unknown name or dimension is an InputError.
Graph build_builtin(std::string_view name, const std::map<std::string, Extent>& dims = {});

}  // namespace nt
