#include "frontend/shape_advice.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "frontend/inputs.hpp"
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
      if (is_new) keys.push_back(entry->first);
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

}  // namespace

Graph import_or_advise(const ImportOptions& options, const std::function<Graph(const ImportOptions&)>& import) {
  try {
    return import_with_sizes(options, import);
  } catch (const OpenShapes& open) {
    std::string fault;
    for (const Extents& guess : make_guesses(open)) {
      const Advice advice = advice_for(open, guess, options);
      try {
        import_with_sizes(advice.options, import);
      } catch (const std::exception& error) {  // A custom operator may refuse a size in any way.
        if (fault.empty())
          fault = fmt::format("\n  no guess at the sizes imports; the first fails with: {}", error.what());
        continue;
      }
      throw InputError(fmt::format("{}{}\n  these sizes are only a guess that imports; give those that you will run",
                                   open.what(), advice.flags));
    }
    throw InputError(open.what() + advice_for(open, open.known, options).flags + fault);
  }
}

}  // namespace nt
