#include "frontend/run_sizes.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "frontend/inputs.hpp"
#include "graph/base/unknown_name.hpp"
#include "graph/ops/operands.hpp"

namespace nt {
namespace {

using ops::require;
using Combinations = std::vector<std::vector<int64_t>>;

/// A schedule that suits one size still does well at a few times that size, so typical sizes are this far apart.
constexpr double typical_ratio = 8;
/// Each costs a kernel for most tasks.
constexpr size_t most_typical_sizes = 64, most_listed_as_typical = 8;

bool is_dimension(const Extent& extent, const SizeRange& range) { return extent == Extent(range.dimension); }

/// Whether some input that is no state has the dimension as an axis.
bool comes_from_input(const Graph& graph, const SizeRange& range) {
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    const auto is_it = [&](const Extent& extent) { return is_dimension(extent, range); };
    if (std::ranges::count(graph.states, i, &State::input) == 0 &&
        std::ranges::any_of(graph.inputs()[i].tensor.shape, is_it))
      return true;
  }
  return false;
}

/// Adds one dimension that the graph needs to be equal to other sizes. Says whether there was one.
bool infer_dimension(const Graph& graph, ImportOptions& options) {
  for (const auto& [a, b] : graph.equal_sizes()) {
    // Where both are dimensions, the later gives way. No range may be lost by that.
    for (const SizeRange& range : std::views::reverse(graph.dimensions)) {
      const Dimension& own = range.dimension;
      if (!is_dimension(a, range) && !is_dimension(b, range)) continue;
      const Extent other = is_dimension(a, range) ? b : a;
      const std::vector<Dimension> terms = dimensions_in(other);
      const bool is_formula = !terms.empty() && other != Extent(terms[0]);
      if (terms.empty() || std::ranges::count(terms, own) > 0 || options.typical.contains(own.name)) continue;
      if (!is_formula && (other.least() < own.least || other.most() > own.most)) continue;
      if (!range.listed.empty() && range.listed != graph.dimensions[terms[0].slot].listed) continue;
      return options.inferred.emplace(own.name, other).second;
    }
  }
  return false;
}

/// The text that the pattern's `*` stands for in the name; nothing if the name does not match.
std::optional<std::string> match(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name ? std::optional<std::string>("") : std::nullopt;
  const bool matches = name.size() + 1 >= pattern.size() && name.starts_with(pattern.substr(0, star)) &&
                       name.ends_with(pattern.substr(star + 1));
  return matches ? std::optional<std::string>(name.substr(star, name.size() + 1 - pattern.size())) : std::nullopt;
}

std::string list_names(const std::vector<Port>& ports) {
  constexpr size_t most_shown = 8;
  std::vector<std::string> names;
  for (const Port& port : ports | std::views::take(most_shown)) names.push_back('"' + port.name + '"');
  if (ports.size() > most_shown) names.push_back(fmt::format("{} more", ports.size() - most_shown));
  return list_in_words(names);
}

void add_state(Graph& graph, size_t input, const std::string& output_name) {
  const Port& past = graph.inputs()[input];
  const auto present = std::ranges::find(graph.outputs(), output_name, &Port::name);
  require(present != graph.outputs().end(),
          "--state: the model has no output \"{}\" for the input \"{}\"\n  its outputs: {}", output_name, past.name,
          list_names(graph.outputs()));
  const size_t output = present - graph.outputs().begin();
  const auto is_taken = [&](const State& state) { return state.input == input || state.output == output; };
  require(std::ranges::none_of(graph.states, is_taken), "--state: the input \"{}\" or the output \"{}\" is named twice",
          past.name, output_name);
  const auto can_follow = [](const Extent& before, const Extent& after) {
    return after.most() >= before.least() && after.least() <= before.most();
  };
  require(past.tensor.type == present->tensor.type &&
              std::ranges::equal(past.tensor.shape, present->tensor.shape, can_follow),
          "--state: the output \"{}\" ({} {}) cannot be the next value of the input \"{}\" ({} {})\n"
          "  if the state grows, give its length a range from 0, such as --dim past=0..2047",
          output_name, to_string(present->tensor.type), to_string(present->tensor.shape), past.name,
          to_string(past.tensor.type), to_string(past.tensor.shape));
  graph.states.push_back({input, output});
}

/// Both ends of the range, and round numbers between them.
std::vector<int64_t> spread_over(const SizeRange& range) {
  const auto low = static_cast<double>(std::max<int64_t>(range.dimension.least, 1));
  const double ratio = static_cast<double>(range.dimension.most) / low;
  const int gaps = ratio < 2 ? 0 : static_cast<int>(std::ceil(std::log(ratio) / std::log(typical_ratio) - 1e-9));
  std::vector<int64_t> values;
  for (int i = 0; i < gaps; ++i) {
    const double between = std::exp2(std::round(std::log2(low) + std::log2(ratio) * i / gaps + 1e-9));
    const auto value = static_cast<int64_t>(i == 0 ? low : std::max(between, low));
    values.push_back(range.listed.empty() ? value : *std::ranges::lower_bound(range.listed, value));
  }
  values.push_back(range.dimension.most);
  return values;
}

/// Varies the dimension with the widest range, and with it those of the same range, as an image's sides are. Each other
/// dimension has its least value, except in one run.
Combinations default_combinations(const Graph& graph, const std::vector<int>& slots) {
  std::vector<int64_t> least(graph.dimensions.size());
  std::vector<int64_t> widest{0};
  for (const int slot : slots) {
    const std::vector<int64_t> values = spread_over(graph.dimensions[slot]);
    least[slot] = values[0];
    if (std::pair(values.size(), values.back()) > std::pair(widest.size(), widest.back())) widest = values;
  }
  Combinations all(widest.size(), least);
  for (const int slot : slots) {
    if (spread_over(graph.dimensions[slot]) != widest) continue;
    for (size_t i = 0; i < widest.size(); ++i) all[i][slot] = widest[i];
  }
  for (const int slot : slots) {
    if (spread_over(graph.dimensions[slot]) == widest) continue;
    all.push_back(all[widest.size() / 2]);
    all.back()[slot] = graph.dimensions[slot].dimension.most;
  }
  return all;
}

size_t unmet_requirements(const Graph& graph, const std::vector<int64_t>& sizes) {
  const auto value = [&](const Dimension& dimension) { return Extent(sizes[dimension.slot]); };
  return std::ranges::count_if(graph.equal_sizes(),
                               [&](const auto& pair) { return pair.first.with(value) != pair.second.with(value); });
}

/// Moves one dimension after another by as little as it takes to meet more of the model's requirements, since no run
/// can be timed at sizes that it refuses. Those that the user has named stay.
std::vector<int64_t> nearest_allowed(const Graph& graph, std::vector<int64_t> sizes, const std::vector<int>& movable) {
  constexpr int64_t farthest_move = 4096;
  const size_t unmet = unmet_requirements(graph, sizes);
  for (int64_t distance = 1; unmet > 0 && distance <= farthest_move; ++distance) {
    for (const int slot : movable) {
      const SizeRange& range = graph.dimensions[slot];
      for (const int64_t value : {sizes[slot] - distance, sizes[slot] + distance}) {
        if (value < std::max<int64_t>(range.dimension.least, 1) || value > range.dimension.most) continue;
        if (!range.listed.empty() && std::ranges::count(range.listed, value) == 0) continue;
        const std::vector<int64_t> moved = ops::with(sizes, slot, value);
        if (unmet_requirements(graph, moved) < unmet) return nearest_allowed(graph, moved, movable);
      }
    }
  }
  return sizes;
}

}  // namespace

Graph import_with_sizes(ImportOptions options, const std::function<Graph(const ImportOptions&)>& import) {
  Graph graph = import(options);
  options.on_note = [](const std::string&) {};
  while (infer_dimension(graph, options)) graph = import(options);
  pair_states(graph, options.state);
  for (const SizeRange& range : graph.dimensions) {
    if (comes_from_input(graph, range)) continue;
    const auto has_it = [&](const State& state) {
      return std::ranges::count(graph.inputs()[state.input].tensor.shape, Extent(range.dimension)) > 0;
    };
    require(std::ranges::any_of(graph.states, has_it),
            "{}: no input that is needed has this dimension as an axis, so a run could not tell its value", range.flag);
    require(range.dimension.least == 0, "{}: state starts empty, so the range of {} must start at 0", range.flag,
            range.dimension.name);
  }
  choose_typical_sizes(graph, options.typical);
  return graph;
}

void pair_states(Graph& graph, const std::map<std::string, std::string>& patterns) {
  for (const auto& [input, output] : patterns) {
    const auto stars = std::ranges::count(input, '*');
    require(stars <= 1 && stars == std::ranges::count(output, '*'),
            "--state {}={}: both names must have one *, or neither", input, output);
    const size_t before = graph.states.size();
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      const std::optional<std::string> text = match(input, graph.inputs()[i].name);
      if (text) add_state(graph, i, stars == 0 ? output : std::string(output).replace(output.find('*'), 1, *text));
    }
    require(graph.states.size() > before, "--state: the model has no input \"{}\"\n  its inputs: {}", input,
            list_names(graph.inputs()));
  }
}

void choose_typical_sizes(Graph& graph, const std::map<std::string, std::vector<int64_t>>& given) {
  std::vector<std::string> names;
  for (const SizeRange& range : graph.dimensions) names.push_back(range.dimension.name);
  for (const auto& [name, values] : given) {
    if (std::ranges::count(names, name) > 0) continue;
    throw UnknownName(
        UnknownName::Kind::dimension, name,
        fmt::format("--typical: no dimension \"{}\" varies\n  those that do: {}", name, list_in_words(names)));
  }
  if (graph.dimensions.empty()) return;
  std::map<int, std::vector<int64_t>> chosen;
  std::vector<int> others;
  for (const SizeRange& range : graph.dimensions) {
    const auto& [name, slot, least, most, typical] = range.dimension;
    if (given.contains(name)) {
      require(!given.at(name).empty(), "--typical {}: there is no size", name);
      for (const int64_t value : chosen[slot] = given.at(name)) {
        require(
            value >= least && value <= most && (range.listed.empty() || std::ranges::count(range.listed, value) > 0),
            "--typical {}={} is not among the sizes that {} gives", name, value, range.flag);
      }
    } else if (!comes_from_input(graph, range)) {
      // A state's length changes how long loops are, and little else.
      chosen[slot] = {static_cast<int64_t>(std::ceil(static_cast<double>(most) / typical_ratio))};
    } else if (!range.listed.empty() && range.listed.size() <= most_listed_as_typical) {
      chosen[slot] = range.listed;
    } else {
      others.push_back(slot);
    }
  }
  Combinations all = default_combinations(graph, others);
  for (const auto& [slot, values] : chosen) {
    for (const std::vector<int64_t>& sizes : std::exchange(all, {})) {
      // No schedule can be chosen for nothing.
      for (const int64_t value : values) all.push_back(ops::with(sizes, slot, std::max<int64_t>(value, 1)));
    }
    require(all.size() <= most_typical_sizes,
            "there are over {} combinations of typical sizes\n  name fewer with --typical", most_typical_sizes);
  }
  std::vector<int> movable;
  for (const SizeRange& range : graph.dimensions) {
    if (!given.contains(range.dimension.name)) movable.push_back(range.dimension.slot);
  }
  for (std::vector<int64_t>& sizes : all) sizes = nearest_allowed(graph, sizes, movable);
  std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  graph.typical_sizes = std::move(all);
}

}  // namespace nt
