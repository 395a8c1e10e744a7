// What the user may say about a model that its file leaves open.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "graph/graph.hpp"

namespace nt {

/// An ONNX node whose operator the user defines.
struct CustomCall {
  using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>,
                                 std::vector<std::string>, Array>;
  std::vector<std::optional<Tensor>> inputs;
  std::map<std::string, Attribute> attributes;
};

using CustomOperator = std::function<std::vector<Tensor>(Graph&, const CustomCall&)>;
/// By "domain.Name"; in the default domain, by "Name".
using CustomOperators = std::map<std::string, CustomOperator, std::less<>>;

/// Naming an input, a dimension or an output that the model does not have is an InputError.
struct ImportOptions {
  std::map<std::string, Shape> shapes;    ///< By input name.
  std::map<std::string, int64_t> dims;    ///< By the name of a symbolic dimension.
  std::vector<std::string> output_names;  ///< Empty for the model's own. Inputs that these do not need are dropped.
  std::string signature;                  ///< Of a SavedModel; empty for its default one.
  std::function<void(const std::string&)> on_note;  ///< Is told of each choice that was made for the user.
  CustomOperators operators;
};

}  // namespace nt
