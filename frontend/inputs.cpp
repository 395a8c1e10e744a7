#include "frontend/inputs.hpp"

#include <algorithm>
#include <set>

#include "graph/base/unknown_name.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/ops/operands.hpp"

namespace nt {
namespace {

using ops::require;
using Symbols = std::map<std::string, int64_t>;

void check_names(const std::vector<DeclaredInput>& inputs, const ImportOptions& options) {
  std::vector<std::string> names;
  std::set<std::string> symbols;
  for (const DeclaredInput& input : inputs) {
    names.push_back('"' + input.name + '"');
    for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
      if (!dimension.symbol.empty()) symbols.insert(dimension.symbol);
    }
  }
  for (const auto& [name, shape] : options.shapes) {
    if (std::ranges::count(names, '"' + name + '"') > 0) continue;
    throw UnknownName(UnknownName::Kind::input, name,
                      fmt::format("the model has no input \"{}\"\n  its inputs: {}", name, list_in_words(names)));
  }
  for (const auto& [symbol, extent] : options.dims) {
    if (!symbols.contains(symbol)) {
      throw UnknownName(UnknownName::Kind::dimension, symbol,
                        fmt::format("the model's inputs have no symbolic dimension \"{}\"\n  they have: {}", symbol,
                                    list_in_words({symbols.begin(), symbols.end()})));
    }
    require(extent >= 0, "the dimension {} cannot be {}", symbol, extent);
  }
}

const Shape* given_shape(const DeclaredInput& input, const ImportOptions& options) {
  return options.shapes.contains(input.name) ? &options.shapes.at(input.name) : nullptr;
}

/// An extent that the model fixes cannot be overridden, because exporters write it into later nodes' constants too.
void learn_symbols(const DeclaredInput& input, const Shape& shape, const ImportOptions& options, Symbols& symbols) {
  require(allows(*input.shape, shape), "input \"{}\" cannot have the shape {}: the model declares {}", input.name,
          to_string(shape), describe(*input.shape));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::string& symbol = (*input.shape)[axis].symbol;
    if (symbol.empty()) continue;
    symbols.try_emplace(symbol, shape[axis]);
    require(!options.dims.contains(symbol) || symbols[symbol] == shape[axis],
            "--shape {}={} disagrees with --dim {}={}", input.name, to_string(shape), symbol, symbols[symbol]);
  }
}

/// What is still open in an input's shape, and the start of the advice; empty if nothing is.
std::string open_extents(const DeclaredInput& input, const Symbols& symbols) {
  if (!input.shape) return fmt::format("input \"{}\" has no declared shape\n  give it with:", input.name);
  std::vector<std::string> open;
  for (const auto& [extent, symbol] : *input.shape) {
    if (extent >= 0 || symbols.contains(symbol) || std::ranges::count(open, symbol) > 0) continue;
    if (symbol.empty())
      return fmt::format("input \"{}\" has the open shape {}\n  fix it with:", input.name, describe(*input.shape));
    open.push_back(symbol);
  }
  if (open.empty()) return "";
  return fmt::format("input \"{}\" has the symbolic dimension{} {}\n  fix {} with:", input.name,
                     open.size() > 1 ? "s" : "", list_in_words(open), open.size() > 1 ? "them" : "it");
}

}  // namespace

std::string describe(const std::vector<Dimension>& shape) {
  std::string text;
  for (const auto& [extent, symbol] : shape) {
    text += (text.empty() ? "" : ", ") + (extent >= 0 ? std::to_string(extent) : symbol.empty() ? "?" : symbol);
  }
  return "[" + text + "]";
}

bool allows(const std::vector<Dimension>& declared, const Shape& shape) {
  return std::ranges::equal(declared, shape,
                            [](const Dimension& d, int64_t n) { return d.extent < 0 || d.extent == n; });
}

std::vector<Shape> fix_input_shapes(const std::vector<DeclaredInput>& inputs, const ImportOptions& options) {
  check_names(inputs, options);
  Symbols symbols = options.dims;
  for (const DeclaredInput& input : inputs) {
    const Shape* given = given_shape(input, options);
    if (given && input.shape) learn_symbols(input, *given, options, symbols);
  }

  std::vector<Shape> shapes;
  std::string problem;
  std::vector<DeclaredInput> open;
  for (const DeclaredInput& input : inputs) {
    Shape& shape = shapes.emplace_back();
    if (const Shape* given = given_shape(input, options); given || !input.needed) {
      if (given) shape = *given;
      continue;
    }
    if (const std::string lack = open_extents(input, symbols); !lack.empty()) {
      if (open.empty()) problem = lack;
      open.push_back(input);
      continue;
    }
    for (const auto& [extent, symbol] : *input.shape) shape.push_back(extent >= 0 ? extent : symbols.at(symbol));
  }
  if (!open.empty()) throw OpenShapes(problem, std::move(open), std::move(symbols));
  return shapes;
}

Array require_constant(const Graph& graph, const Tensor& tensor, std::string_view role, int limit_bits) {
  if (graph.is_constant(tensor)) {
    require(element_count(tensor.shape) <= int64_t{1} << limit_bits,
            "{} has the shape {}, and the limit is 2^{} entries", role, to_string(tensor.shape), limit_bits);
    return graph.value(tensor);
  }
  std::vector<bool> reached(graph.size());
  reached[tensor.id] = true;
  for (int id = tensor.id; id >= 0; --id) {
    if (!reached[id] || !graph.stage(id)) continue;
    for (const Expr& read : find_all(graph.stage(id)->body, Op::load)) reached[read->tensor.id] = true;
  }
  std::vector<std::string> quoted;
  for (const Port& input : graph.inputs()) {
    if (reached[input.tensor.id]) quoted.push_back('"' + input.name + '"');
  }
  throw InputError(
      fmt::format("data-dependent shape or control flow: {} depends on the values of input {}\n"
                  "  nettune needs it at compile time; export the model with it as a constant",
                  role, list_in_words(quoted)));
}

std::string list_in_words(const std::vector<std::string>& items) {
  std::string text = items.empty() ? "none" : items[0];
  for (size_t i = 1; i < items.size(); ++i) text += (i + 1 == items.size() ? " and " : ", ") + items[i];
  return text;
}

}  // namespace nt
