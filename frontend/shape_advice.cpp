#include "frontend/shape_advice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "frontend/inputs.hpp"
#include "frontend/open_sizes.hpp"
#include "frontend/run_sizes.hpp"

namespace nt {
namespace {

using Extents = OpenShapes::Symbols;

/// Each guess costs an import, though one that fails seldom gets far.
constexpr size_t most_guesses = 32;
constexpr int64_t image_side = 224, sequence_length = 128, colour_channels = 3;

/// Names such as "past + 1" need quotes to be pasted into a shell.
std::string flag(std::string_view name, const std::string& key, const std::string& value) {
  const bool plain = key.find_first_of(" *()<>|&;$\"") == std::string::npos;
  return fmt::format(" --{0} {1}{2}={3}{1}", name, plain ? "" : "'", key, value);
}

/// What an open extent goes by in a guess: its symbol, or else its place.
std::string key_of(const DeclaredInput& input, size_t axis) {
  const std::string& symbol = (*input.shape)[axis].symbol;
  return symbol.empty() ? fmt::format("{}[{}]", input.name, axis) : symbol;
}

/// A batch, an image's side if a neighbour is open too, or else a sequence's length.
int64_t plausible_extent(const std::vector<DeclaredExtent>& shape, size_t axis) {
  const auto is_open = [&](size_t other) { return other > 0 && other < shape.size() && shape[other].extent < 0; };
  if (axis == 0) return 1;
  return shape.size() == 4 && (is_open(axis - 1) || is_open(axis + 1)) ? image_side : sequence_length;
}

/// Extents for all that is open, the likeliest first.
std::vector<Extents> make_guesses(const OpenShapes& open) {
  Extents first = open.known;
  std::vector<std::string> keys;
  for (const DeclaredInput& input : open.inputs) {
    if (!input.shape) return {};
    for (size_t axis = 0; axis < input.shape->size(); ++axis) {
      if ((*input.shape)[axis].extent >= 0) continue;
      const auto [entry, is_new] = first.try_emplace(key_of(input, axis), plausible_extent(*input.shape, axis));
      if (!is_new) continue;
      keys.push_back(entry->first);
      // A mask that is shorter than the past and the new tokens may import, and fail only in a run.
      if (entry->first.starts_with("total_")) entry->second *= 2;
    }
  }
  std::vector<Extents> guesses;
  const auto add = [&](Extents guess) {
    const auto guessed = [&](const std::string& name) {
      return guess.contains(name) ? std::optional<Extent>(guess.at(name)) : std::nullopt;
    };
    for (const std::string& key : keys) guess[key] = formula_value(key, guessed).value_or(guess[key]);
    const bool is_positive = std::ranges::all_of(keys, [&](const std::string& key) { return guess[key] > 0; });
    if (is_positive && guesses.size() < most_guesses && std::ranges::count(guesses, guess) == 0)
      guesses.push_back(std::move(guess));
  };
  const auto add_each_as = [&](int64_t extent) {
    for (auto key = keys.rbegin(); key != keys.rend() && guesses.size() < most_guesses; ++key) {
      Extents guess = first;
      guess[*key] = extent;
      add(std::move(guess));
    }
  };
  add(first);
  // A table of positions may be short, and a network that halves its image many times needs a power of two.
  for (const int64_t extent : {256, 32, 8, 1}) {
    Extents guess = first;
    for (const std::string& key : keys) guess[key] = guess[key] == 1 ? 1 : extent;
    add(std::move(guess));
  }
  add_each_as(colour_channels);
  // One extent may be the sum of two others, as a mask's is of the past and the new tokens.
  std::vector<int64_t> lengths;
  for (const auto& [key, extent] : first) {
    if (extent <= max_elements && std::ranges::count(lengths, extent) < 2) lengths.push_back(extent);
  }
  std::ranges::sort(lengths, std::greater());
  for (size_t a = 0; a < lengths.size() && guesses.size() < most_guesses; ++a) {
    for (size_t b = a + 1; b < lengths.size(); ++b) {
      add_each_as(lengths[a] + lengths[b]);
      add_each_as(lengths[a] - lengths[b]);
    }
  }
  return guesses;
}

struct Advice {
  std::string flags;
  ImportOptions options;  ///< What the flags come to.
};

/// An extent that the guess lacks is written as N.
Advice advice_for(const OpenShapes& open, const Extents& guess, ImportOptions options) {
  Advice advice{"", std::move(options)};
  advice.options.on_note = nullptr;
  // A state that grows cannot be paired at the fixed sizes of a guess.
  advice.options.state.clear();
  advice.options.typical.clear();
  Extents settled = open.known;
  for (const DeclaredInput& input : open.inputs) {
    if (!input.shape) {
      advice.flags += flag("shape", input.name, "AxBxC");
      continue;
    }
    const bool by_shape =
        std::ranges::any_of(*input.shape, [](const DeclaredExtent& d) { return d.extent < 0 && d.symbol.empty(); });
    std::vector<Sizes> shape;
    std::vector<std::string> words;
    for (const auto& [declared, symbol] : *input.shape) {
      const auto found = guess.find(key_of(input, shape.size()));
      const int64_t extent = shape.emplace_back(declared >= 0 || found == guess.end() ? declared : found->second).most;
      words.push_back(extent >= 0 ? std::to_string(extent) : "N");
      if (declared >= 0 || symbol.empty() || !settled.emplace(symbol, extent).second || by_shape) continue;
      advice.flags += flag("dim", symbol, words.back());
      advice.options.dims[symbol] = extent;
    }
    if (!by_shape) continue;
    advice.flags += flag("shape", input.name, fmt::format("{}", fmt::join(words, "x")));
    advice.options.shapes[input.name] = shape;
  }
  return advice;
}

/// The length of the whole words that both names end with.
size_t common_ending(const std::string& a, const std::string& b) {
  size_t length = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
  const auto starts_word = [&](const std::string& name) {
    return length < name.size() && std::isalnum(static_cast<unsigned char>(name[name.size() - length - 1])) == 0;
  };
  while (length > 0 && !(starts_word(a) && starts_word(b))) --length;
  return length;
}

/// A line that suggests --state, if some outputs look like the next values of inputs.
std::string state_advice(const Graph& graph) {
  std::set<std::string> flags;
  for (const Port& past : graph.inputs()) {
    std::vector<std::string> names;
    for (const Port& present : graph.outputs()) {
      if (growing_axis(past.tensor, present.tensor)) names.push_back(present.name);
    }
    if (names.empty()) continue;
    const auto shared = [&](const std::string& name) { return common_ending(past.name, name); };
    const std::string present = std::ranges::max(names, {}, shared);
    const size_t length = shared(present);
    const auto pattern = [&](const std::string& name) { return name.substr(0, name.size() - length) + "*"; };
    const auto says_so = [](const std::string& name) {
      return name.find("past") != std::string::npos || name.find("cache") != std::string::npos;
    };
    if (length > 0) flags.insert(flag("state", pattern(past.name), pattern(present)));
    if (length == 0 && names.size() == 1 && says_so(past.name)) flags.insert(flag("state", past.name, present));
  }
  if (flags.empty()) return "";
  return fmt::format("\n  to keep the model's cache from run to run, give its length a range from 0, and add:{}",
                     fmt::join(flags, ""));
}

/// Gives each open name of the form "length + 1" that value. Says whether there was one.
bool take_names_at_their_word(const OpenShapes& open, ImportOptions& options) {
  const size_t before = options.dims.size();
  for (const DeclaredInput& input : open.inputs) {
    for (const auto& [extent, symbol] : input.shape.value_or(std::vector<DeclaredExtent>())) {
      const std::optional<std::string> shorter = one_less_than(symbol);
      if (shorter && open.known.contains(*shorter) && !open.known.contains(symbol))
        options.dims[symbol].formula = symbol;
    }
  }
  return options.dims.size() > before;
}

}  // namespace

Graph import_or_advise(const ImportOptions& options, const std::function<Graph(const ImportOptions&)>& import) {
  try {
    return import_with_sizes(options, import);
  } catch (const OpenShapes& open) {
    if (std::optional<Graph> graph = import_with_open_sizes(open, options, import)) return std::move(*graph);
    if (ImportOptions literal = options; take_names_at_their_word(open, literal))
      return import_or_advise(literal, import);
    std::string fault;
    for (const Extents& guess : make_guesses(open)) {
      const Advice advice = advice_for(open, guess, options);
      std::string about_state;
      try {
        const Graph graph = import_with_sizes(advice.options, import);
        if (options.state.empty()) about_state = state_advice(graph);
      } catch (const std::exception& error) {  // A custom operator may refuse a size in any way.
        if (fault.empty())
          fault = fmt::format("\n  no guess at the sizes imports; the first fails with: {}", error.what());
        continue;
      }
      throw InputError(
          fmt::format("{}{}\n  these sizes are only a guess that imports; give those that you will run\n"
                      "  to take many sizes with one model, give a range or a list, such as 1..512 or 1,8,32{}",
                      open.what(), advice.flags, about_state));
    }
    throw InputError(open.what() + advice_for(open, open.known, options).flags + fault);
  }
}

}  // namespace nt
