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

/// The values that an extent may take: one, a range, a list, or whatever a formula of other dimensions gives.
struct Sizes {
  Sizes(int64_t only = 0) : least(only), most(only) {}

  int64_t least, most;
  std::vector<int64_t> listed;  ///< Rising, from `least` to `most`. It is empty for a whole range.
  std::string formula;          ///< Such as "past + sequence". If there is one, the rest means nothing.

  bool operator==(const Sizes&) const = default;
};

/// As a flag spells it: "8", "1..512" or "1,8,32".
std::string to_string(const Sizes& sizes);

/// Naming an input, a dimension or an output that the model does not have is an InputError.
struct ImportOptions {
  std::map<std::string, std::vector<Sizes>> shapes;     ///< By input name.
  std::map<std::string, Sizes> dims;                    ///< By the name of a symbolic dimension.
  std::map<std::string, std::vector<int64_t>> typical;  ///< By the name of a dimension that varies.
  /// Inputs, each with the output that gives its next value. Both names may hold a `*`, for the same text.
  std::map<std::string, std::string> state;
  /// Dimensions that an earlier import found to be equal to other sizes.
  std::map<std::string, Extent> inferred;
  std::vector<std::string> output_names;  ///< Empty for the model's own. Inputs that these do not need are dropped.
  std::string signature;                  ///< Of a SavedModel; empty for its default one.
  std::function<void(const std::string&)> on_note;  ///< Is told of each choice that was made for the user.
  CustomOperators operators;
  std::map<std::string, Array> values;  ///< Of the inputs that are to be constants.
  std::optional<int64_t> max_count;     ///< The capacity of a size that depends on data, where nothing bounds it.
};

}  // namespace nt
