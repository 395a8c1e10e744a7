#include "frontend/inputs.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "graph/base/unknown_name.hpp"
#include "graph/ops/operands.hpp"

namespace nt {
namespace {

using ops::require;

/// Any larger is surely no size, and keeps a formula's arithmetic from overflowing.
constexpr int64_t largest_formula_value = INT32_MAX;

std::optional<Extent> term_value(std::string_view text, const NamedExtents& value) {
  const size_t first = text.find_first_not_of(' ');
  if (first == std::string_view::npos) return std::nullopt;
  const std::string word(text.substr(first, text.find_last_not_of(' ') + 1 - first));
  if (word.find_first_of("+-*/(") != std::string::npos) return formula_value(word, value);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && end == word.data() + word.size() ? std::optional<Extent>(number) : value(word);
}

size_t last_outside_brackets(std::string_view text, std::string_view signs) {
  int depth = 0;
  for (size_t at = text.size(); at-- > 0;) {
    depth += int{text[at] == ')'} - int{text[at] == '('};
    if (depth == 0 && signs.find(text[at]) != std::string_view::npos) return at;
  }
  return std::string_view::npos;
}

std::string spelled(const std::vector<Sizes>& shape) {
  std::string text;
  for (const Sizes& sizes : shape) text += (text.empty() ? "" : "x") + to_string(sizes);
  return shape.empty() ? "scalar" : text;
}

void check_names(const std::vector<DeclaredInput>& inputs, const ImportOptions& options) {
  std::vector<std::string> names;
  std::set<std::string> symbols;
  for (const DeclaredInput& input : inputs) {
    names.push_back('"' + input.name + '"');
    for (const DeclaredExtent& dimension : input.shape.value_or(std::vector<DeclaredExtent>())) {
      if (!dimension.symbol.empty()) symbols.insert(dimension.symbol);
    }
  }
  const auto require_input = [&](const std::string& name) {
    if (std::ranges::count(names, '"' + name + '"') > 0) return;
    throw UnknownName(UnknownName::Kind::input, name,
                      fmt::format("the model has no input \"{}\"\n  its inputs: {}", name, list_in_words(names)));
  };
  for (const auto& [name, shape] : options.shapes) require_input(name);
  for (const auto& [name, value] : options.values) require_input(name);
  for (const auto& [symbol, sizes] : options.dims) {
    if (!symbols.contains(symbol)) {
      throw UnknownName(UnknownName::Kind::dimension, symbol,
                        fmt::format("the model's inputs have no symbolic dimension \"{}\"\n  they have: {}", symbol,
                                    list_in_words({symbols.begin(), symbols.end()})));
    }
    require(sizes.least >= 0, "the dimension {} cannot be {}", symbol, to_string(sizes));
  }
}

/// Works out the extent that each name stands for. An axis with no name goes by its place: "images[2]".
class Symbols {
 public:
  Symbols(Graph& graph, const std::vector<DeclaredInput>& inputs, const ImportOptions& options)
      : graph_(graph), options_(options) {
    for (const auto& [symbol, sizes] : options.dims) given_[symbol] = {sizes, "--dim " + symbol};
    for (const DeclaredInput& input : inputs) {
      if (options.shapes.contains(input.name)) learn(input, options.shapes.at(input.name));
    }
  }

  /// Nothing if an extent is open.
  std::optional<Shape> shape_of(const DeclaredInput& input) {
    const auto given = options_.shapes.find(input.name);
    if (given == options_.shapes.end() && !input.shape) return std::nullopt;
    Shape shape;
    for (size_t axis = 0; axis < (input.shape ? input.shape->size() : given->second.size()); ++axis) {
      std::optional<Extent> extent = find(name_of(input, axis));
      if (input.shape && (*input.shape)[axis].extent >= 0) extent = (*input.shape)[axis].extent;
      // Two inputs may give a name other sizes, as some exporters use one name for all that is open.
      if (given != options_.shapes.end() && given->second[axis] != given_.at(name_of(input, axis)).sizes) {
        extent = find(place_of(input, axis));
      }
      if (!extent) return std::nullopt;
      shape.push_back(*extent);
    }
    return shape;
  }

  /// What is still open in an input's shape, and the start of the advice.
  std::string describe_open(const DeclaredInput& input) {
    if (!input.shape) return fmt::format("input \"{}\" has no declared shape\n  give it with:", input.name);
    std::vector<std::string> open;
    for (const auto& [extent, symbol] : *input.shape) {
      if (extent >= 0 || find(symbol) || std::ranges::count(open, symbol) > 0) continue;
      if (symbol.empty()) {
        return fmt::format("input \"{}\" has the open shape {}\n  fix it with:", input.name, describe(*input.shape));
      }
      open.push_back(symbol);
    }
    return fmt::format("input \"{}\" has the symbolic dimension{} {}\n  fix {} with:", input.name,
                       open.size() > 1 ? "s" : "", list_in_words(open), open.size() > 1 ? "them" : "it");
  }

  OpenShapes::Symbols known() const {
    OpenShapes::Symbols all;
    for (const auto& [name, extent] : found_) {
      if (extent) all[name] = extent->most();
    }
    return all;
  }

 private:
  struct Given {
    Sizes sizes;
    std::string flag;
  };

  static std::string place_of(const DeclaredInput& input, size_t axis) {
    return fmt::format("{}[{}]", input.name, axis);
  }
  static std::string name_of(const DeclaredInput& input, size_t axis) {
    return input.shape && !(*input.shape)[axis].symbol.empty() ? (*input.shape)[axis].symbol : place_of(input, axis);
  }

  /// An extent that the model fixes cannot be overridden, because exporters write it into later nodes' constants too.
  void learn(const DeclaredInput& input, const std::vector<Sizes>& shape) {
    const auto fits = [](const DeclaredExtent& own, const Sizes& sizes) {
      return own.extent < 0 || sizes == own.extent;
    };
    require(!input.shape || std::ranges::equal(*input.shape, shape, fits),
            "input \"{}\" cannot have the shape {}: the model declares {}", input.name, spelled(shape),
            describe(input.shape.value_or(std::vector<DeclaredExtent>())));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::string name = name_of(input, axis);
      const Given own{shape[axis], "--shape " + input.name};
      const Sizes& sizes = given_.try_emplace(name, own).first->second.sizes;
      given_.try_emplace(place_of(input, axis), own);
      require(!options_.dims.contains(name) || sizes == shape[axis], "--shape {}={} disagrees with --dim {}={}",
              input.name, spelled(shape), name, to_string(sizes));
    }
  }

  std::optional<Extent> find(const std::string& name) {
    // While a formula is worked out its name has no value, so one that leads back to itself has none either.
    const auto [entry, is_new] = found_.try_emplace(name);
    if (!is_new) return entry->second;
    const NamedExtents others = [this](const std::string& term) { return find(term); };
    if (const auto inferred = options_.inferred.find(name); inferred != options_.inferred.end()) {
      return entry->second = inferred->second.with([&](const Dimension& term) { return find(term.name).value(); });
    }
    if (!given_.contains(name)) {
      // Exporters call a mask's length "past + 1", whatever the number of new tokens. import_or_advise settles it.
      const std::optional<std::string> before = one_less_than(name);
      if (before && find(*before).value_or(0).varies()) return std::nullopt;
      return entry->second = formula_value(name, others);
    }
    const auto& [sizes, flag] = given_.at(name);
    if (!sizes.formula.empty()) {
      entry->second = term_value(sizes.formula, others);
      require(entry->second.has_value(), "{}: \"{}\" is no size, and no formula of dimensions that have sizes", flag,
              sizes.formula);
      return entry->second;
    }
    if (sizes.least == sizes.most) return entry->second = sizes.least;
    require(sizes.least >= 0 && sizes.least < sizes.most && sizes.most <= max_elements, "{}: {} is no range of sizes",
            flag, to_string(sizes));
    const Dimension dimension{name, static_cast<int>(graph_.dimensions.size()), sizes.least, sizes.most, sizes.most};
    graph_.dimensions.push_back({dimension, sizes.listed, flag});
    return entry->second = Extent(dimension);
  }

  Graph& graph_;
  const ImportOptions& options_;
  std::map<std::string, Given> given_;
  std::map<std::string, std::optional<Extent>> found_;
};

}  // namespace

std::string describe(const std::vector<DeclaredExtent>& shape) {
  std::string text;
  for (const auto& [extent, symbol] : shape) {
    text += (text.empty() ? "" : ", ") + (extent >= 0 ? std::to_string(extent) : symbol.empty() ? "?" : symbol);
  }
  return "[" + text + "]";
}

bool allows(const std::vector<DeclaredExtent>& declared, const Shape& shape) {
  return std::ranges::equal(declared, shape,
                            [](const DeclaredExtent& d, const Extent& n) { return d.extent < 0 || d.extent == n; });
}

std::string to_string(const Sizes& sizes) {
  if (!sizes.formula.empty()) return sizes.formula;
  if (!sizes.listed.empty()) return fmt::format("{}", fmt::join(sizes.listed, ","));
  return sizes.least == sizes.most ? std::to_string(sizes.least) : fmt::format("{}..{}", sizes.least, sizes.most);
}

std::optional<std::string> one_less_than(std::string name) {
  if (!name.ends_with("+1") && !name.ends_with("+ 1")) return std::nullopt;
  name.erase(name.rfind('+'));
  return name.erase(name.find_last_not_of(' ') + 1);
}

std::optional<Extent> formula_value(std::string_view text, const NamedExtents& value) {
  constexpr size_t longest_formula = 256;
  if (text.size() > longest_formula) return std::nullopt;
  size_t at = last_outside_brackets(text, "+-");
  if (at == std::string_view::npos) at = last_outside_brackets(text, "*/");
  if (at == std::string_view::npos) {
    return text.starts_with('(') && text.ends_with(')') ? term_value(text.substr(1, text.size() - 2), value)
                                                        : std::nullopt;
  }
  const size_t start = at > 0 && text.substr(at - 1, 2) == "//" ? at - 1 : at;
  const auto a = term_value(text.substr(0, start), value), b = term_value(text.substr(at + 1), value);
  if (!a || !b || std::max({-a->least(), a->most(), -b->least(), b->most()}) > largest_formula_value)
    return std::nullopt;
  if (text[at] == '/') return !b->varies() && *b > 0 ? std::optional(*a / *b) : std::nullopt;
  return text[at] == '+' ? *a + *b : text[at] == '-' ? *a - *b : *a * *b;
}

std::vector<Shape> fix_input_shapes(Graph& graph, const std::vector<DeclaredInput>& inputs,
                                    const ImportOptions& options) {
  check_names(inputs, options);
  require(options.max_count.value_or(1) > 0 && options.max_count.value_or(1) <= max_elements,
          "--max-count must be from 1 to 2^40");
  graph.control.max_count = options.max_count;
  Symbols symbols(graph, inputs, options);
  std::vector<Shape> shapes;
  std::vector<DeclaredInput> open;
  for (const DeclaredInput& input : inputs) {
    const std::optional<Shape> shape =
        input.needed && !options.values.contains(input.name) ? symbols.shape_of(input) : Shape();
    if (!shape) open.push_back(input);
    shapes.push_back(shape.value_or(Shape()));
  }
  if (open.empty()) return shapes;
  const std::string problem = symbols.describe_open(open[0]);
  throw OpenShapes(problem, std::move(open), symbols.known());
}

Array require_constant(const Graph& graph, const Tensor& tensor, std::string_view role, int limit_bits) {
  if (graph.is_constant(tensor)) {
    require(element_count(tensor.shape) <= int64_t{1} << limit_bits,
            "{} has the shape {}, and the limit is 2^{} entries", role, to_string(tensor.shape), limit_bits);
    return graph.value(tensor);
  }
  const Reach reach = reach_of(graph, {{tensor.id}});
  const std::vector<std::string> inputs = inputs_among(graph, reach);
  std::vector<std::string> varying;
  for (const SizeRange& range : graph.dimensions) {
    if (reach.slots.contains(range.dimension.slot)) varying.push_back(range.dimension.name);
  }
  require(inputs.empty(),
          "{} must be known when compiling, but depends on the values of input {}\n"
          "  fix the input with --value, or export the model with it as a constant",
          role, list_in_words(inputs));
  require(varying.empty(),
          "{} must be fixed, but depends on the size {}, which varies\n  give it one value with --dim or --shape", role,
          list_in_words(varying));
  throw InputError(fmt::format("{} must be known when compiling, but a loop or a random number decides it", role));
}

std::string with_advice_on_counts(const Graph& graph, std::string message) {
  const size_t advice = message.rfind("\n  ");
  if (advice == std::string::npos || message.find("--dim or --shape", advice) == std::string::npos) return message;
  for (const CountedSize& size : graph.control.sizes) {
    const std::string& name = size.dimension.name;
    if (message.find(name + " is ") == std::string::npos) continue;
    const std::vector<std::string> inputs = inputs_among(graph, reach_of(graph, {{}, {size.dimension.slot}}));
    message = fmt::format("{}\n  {} is {}", message.substr(0, advice), name, size.origin);
    if (inputs.empty()) return message;
    return fmt::format("{}, and depends on the values of input {}\n  if those never change, fix them with --value",
                       message, list_in_words(inputs));
  }
  return message;
}

std::string list_in_words(const std::vector<std::string>& items) {
  std::string text = items.empty() ? "none" : items[0];
  for (size_t i = 1; i < items.size(); ++i) text += (i + 1 == items.size() ? " and " : ", ") + items[i];
  return text;
}

}  // namespace nt
