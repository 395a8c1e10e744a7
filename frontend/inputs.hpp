// Gives a model's inputs their shapes, and reports shapes that cannot be known when compiling.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontend/options.hpp"
#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/graph.hpp"

namespace nt {

struct DeclaredExtent {
  int64_t extent = -1;  ///< Negative if the model leaves it open.
  std::string symbol;
};

/// "[batch, 3, ?]".
std::string describe(const std::vector<DeclaredExtent>& shape);
/// Whether the shape has the declared rank, and each extent that is fixed.
bool allows(const std::vector<DeclaredExtent>& declared, const Shape& shape);

struct DeclaredInput {
  std::string name;
  std::optional<std::vector<DeclaredExtent>> shape;  ///< Nothing if even the rank is open.
  bool needed = true;                                ///< One that is not needed may stay open.
};

/// Some extents are left open. The message names the first input that has one; import_or_advise adds the way out.
class OpenShapes : public InputError {
 public:
  using Symbols = std::map<std::string, int64_t>;  ///< For a range, its largest value.
  OpenShapes(const std::string& message, std::vector<DeclaredInput> open_inputs, Symbols fixed)
      : InputError(message), inputs(std::move(open_inputs)), known(std::move(fixed)) {}
  std::vector<DeclaredInput> inputs;  ///< Those that have such an extent.
  Symbols known;
};

/// One shape for each input, or OpenShapes. A symbol that `options.shapes` fixes in one input is fixed in the others
/// too. It gives the graph its dimensions.
std::vector<Shape> fix_input_shapes(Graph& graph, const std::vector<DeclaredInput>& inputs,
                                    const ImportOptions& options);

/// The value of a name that is a formula, such as "past + sequence" or "2*length - 1", if `value` knows its terms.
using NamedExtents = std::function<std::optional<Extent>(const std::string&)>;
std::optional<Extent> formula_value(std::string_view text, const NamedExtents& value);

/// "past" for the name "past + 1", and nothing for a name of any other form.
std::optional<std::string> one_less_than(std::string name);

/// A list of sizes, axes or amounts may have at most 2^list_bits entries.
constexpr int list_bits = table_bits < 20 ? table_bits : 20;

/// The values of a tensor that has to be known at import; `role` says what it is to the user. One of more than
/// 2^limit_bits elements is refused before it is computed.
Array require_constant(const Graph& graph, const Tensor& tensor, std::string_view role, int limit_bits = list_bits);

/// If a message asks for a narrower range of a size that data decides, this names the inputs to fix in place of that.
std::string with_advice_on_counts(const Graph& graph, std::string message);

/// "a", "a and b", "a, b and c".
std::string list_in_words(const std::vector<std::string>& items);

}  // namespace nt
