#include "frontend/open_sizes.hpp"

#include <algorithm>

#include "frontend/run_sizes.hpp"

namespace nt {
namespace {

using Import = std::function<Graph(const ImportOptions&)>;

/// Each pair of them costs an import.
constexpr size_t most_terms_tried = 6;

std::optional<Graph> attempt(ImportOptions options, const Import& import) {
  // A fault in these is for the final import to report.
  options.state.clear();
  options.typical.clear();
  options.on_note = nullptr;
  try {
    return import_with_sizes(std::move(options), import);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

/// The symbols that have no size, each with the first input and axis that it names.
using Places = std::map<std::string, std::pair<std::string, size_t>>;

Places open_symbols(const OpenShapes& open) {
  Places places;
  for (const DeclaredInput& input : open.inputs) {
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      const auto& [extent, symbol] = (*input.shape)[axis];
      if (extent < 0 && !symbol.empty() && !open.known.contains(symbol)) places.try_emplace(symbol, input.name, axis);
    }
  }
  return places;
}

Extent extent_at(const Graph& graph, const Places::mapped_type& place) {
  return std::ranges::find(graph.inputs(), place.first, &Port::name)->tensor.shape[place.second];
}

/// Gives the symbols a range that holds every other and their sum, and sees whether the model does away with them.
std::optional<ImportOptions> as_required(const Places& places, ImportOptions options, const Import& import) {
  Sizes wide(1);
  for (const auto& [name, sizes] : options.dims) wide.most += std::clamp<int64_t>(sizes.most, 0, max_elements);
  for (const auto& [symbol, place] : places) options.dims[symbol] = wide;
  const std::optional<Graph> graph = attempt(options, import);
  if (!graph) return std::nullopt;
  for (const auto& [symbol, place] : places) {
    const Extent extent = extent_at(*graph, place);
    const auto is_open = [&](const Dimension& term) { return places.contains(term.name); };
    if (std::ranges::any_of(dimensions_in(extent), is_open)) return std::nullopt;
    options.inferred[symbol] = extent;
  }
  return options;
}

bool cache_grows_to(const Graph& graph, const Extent& length) {
  return std::ranges::any_of(graph.inputs(), [&](const Port& past) {
    return std::ranges::any_of(graph.outputs(), [&](const Port& present) {
      const std::optional<size_t> axis = growing_axis(past.tensor, present.tensor);
      return axis && present.tensor.shape[*axis] == length;
    });
  });
}

std::optional<ImportOptions> as_cache_length(const Places& places, const ImportOptions& options, const Import& import) {
  if (places.size() != 1 || options.dims.size() > most_terms_tried) return std::nullopt;
  const auto& [symbol, place] = *places.begin();
  for (const auto& [past, past_sizes] : options.dims) {
    if (past_sizes.least == past_sizes.most || one_less_than(symbol).value_or(past) != past) continue;
    for (const auto& [recent, recent_sizes] : options.dims) {
      if (recent == past) continue;
      ImportOptions tried = options;
      tried.dims[symbol].formula = fmt::format("{}+{}", past, recent);
      const std::optional<Graph> graph = attempt(tried, import);
      if (graph && cache_grows_to(*graph, extent_at(*graph, place))) return tried;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<size_t> growing_axis(const Tensor& before, const Tensor& after) {
  constexpr int least_cache_rank = 3;
  if (before.type != after.type || before.rank() != after.rank() || before.rank() < least_cache_rank) return {};
  const size_t axis = std::ranges::mismatch(before.shape, after.shape).in1 - before.shape.begin();
  if (axis == before.shape.size() || !surely_at_most(before.shape[axis], after.shape[axis])) return std::nullopt;
  Shape grown = before.shape;
  grown[axis] = after.shape[axis];
  return grown == after.shape ? std::optional(axis) : std::nullopt;
}

std::optional<Graph> import_with_open_sizes(const OpenShapes& open, const ImportOptions& options,
                                            const Import& import) {
  const Places places = open_symbols(open);
  const auto is_range = [](const auto& entry) { return entry.second.least != entry.second.most; };
  std::optional<ImportOptions> settled;
  if (!places.empty() && std::ranges::any_of(options.dims, is_range)) {
    settled = as_required(places, options, import);
    if (!settled) settled = as_cache_length(places, options, import);
  }
  if (!settled) return std::nullopt;
  Graph graph = import_with_sizes(*settled, import);
  for (const auto& [symbol, place] : places) {
    if (!options.on_note) continue;
    options.on_note(fmt::format("the dimension \"{}\" is taken to be {}", symbol, extent_at(graph, place)));
  }
  return graph;
}

}  // namespace nt
