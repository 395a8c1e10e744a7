#include <fmt/format.h>

#include <filesystem>

#include "api/errors.hpp"
#include "api/network.hpp"
#include "api/te/nodes.hpp"
#include "frontend/inputs.hpp"
#include "frontend/load.hpp"
#include "frontend/onnx/import.hpp"
#include "frontend/onnx/model.hpp"
#include "frontend/run_sizes.hpp"
#include "graph/base/error.hpp"
#include "graph/base/unknown_name.hpp"
#include "models/models.hpp"

namespace nt {
namespace {

Sizes inner_sizes(const nettune::Sizes& given) {
  Sizes sizes(given.least);
  sizes.most = given.most;
  sizes.listed = given.listed;
  sizes.formula = given.formula;
  return sizes;
}

/// All but the operators and the notes.
ImportOptions inner_options(const nettune::ImportOptions& given) {
  ImportOptions options{
      .typical = given.typical, .state = given.state, .output_names = given.output_names, .signature = given.signature};
  for (const auto& [name, sizes] : given.dims) options.dims[name] = inner_sizes(sizes);
  for (const auto& [name, shape] : given.shapes) {
    std::ranges::transform(shape, std::back_inserter(options.shapes[name]), inner_sizes);
  }
  for (const auto& [name, tensor] : given.values) {
    Array& value = options.values[name] = Array(te::dtype_of(tensor.type), tensor.shape);
    if (value.byte_count() != std::ssize(tensor.data)) {
      throw InputError(fmt::format("the value of \"{}\" has {} bytes of data; its type and shape need {}", name,
                                   tensor.data.size(), value.byte_count()));
    }
    std::ranges::copy(tensor.data, value.mutable_data());
  }
  options.max_count = given.max_count;
  return options;
}

Graph import_builtin(const std::string& model, const ImportOptions& options) {
  DeclaredInput all{model, std::vector<DeclaredExtent>()};
  for (const auto& [name, sizes] : options.dims) all.shape->push_back({-1, name});
  Graph ranges;
  const Shape extents = fix_input_shapes(ranges, {all}, options)[0];
  std::map<std::string, Extent> dims;
  for (size_t i = 0; i < extents.size(); ++i) dims[(*all.shape)[i].symbol] = extents[i];
  Graph graph = build_builtin(model, dims);
  graph.dimensions = ranges.dimensions;
  return graph;
}

template <typename Load>
nettune::Network import_with(const std::string& source, const nettune::ImportOptions& options, const Load& load) {
  std::vector<std::string> notes;
  CustomOperators operators;
  for (const auto& [key, function] : options.operators) {
    const auto& [domain, name] = key;
    operators[onnx::qualified_name(domain, name)] = te::adapt(function);
  }
  ImportOptions inner = inner_options(options);
  inner.on_note = [&](const std::string& note) { notes.push_back(note); };
  inner.operators = std::move(operators);
  Graph graph = load(inner);
  return network_of(source, std::move(graph), std::move(notes));
}

nettune::Network import_network(const std::string& model, const nettune::ImportOptions& options) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (!is_builtin(model) && model.find_first_of("/.") == std::string::npos && !fs::exists(model, ignored)) {
    throw InputError(model + " does not exist, as a file or as a built-in network\n  nettune models lists those");
  }
  if (!is_builtin(model) || fs::is_regular_file(model, ignored) || saved_model_in(model)) {
    return import_with(model, options, [&](const ImportOptions& own) { return load_model_file(model, own); });
  }
  const std::string refusal = "--shape, --value, --output-name and --signature do not apply to the built-in network " +
                              model + "\n  set its dimensions with --dim; nettune models lists them";
  if (!options.output_names.empty() || !options.signature.empty()) throw InputError(refusal);
  if (!options.shapes.empty()) throw UnknownName(UnknownName::Kind::input, options.shapes.begin()->first, refusal);
  if (!options.values.empty()) throw UnknownName(UnknownName::Kind::input, options.values.begin()->first, refusal);
  return network_of(model, import_with_sizes(inner_options(options), std::bind_front(import_builtin, model)));
}

}  // namespace

nettune::Network network_of(std::string source, Graph graph, std::vector<std::string> notes) {
  std::vector<std::string> source_files = std::move(graph.source_files);
  WeightFiles weight_files(source_files);
  return nettune::Network(std::shared_ptr<const nettune::Network::State>(
      new nettune::Network::State{std::move(source), std::move(source_files), prepare(std::move(graph)),
                                  std::move(notes), std::move(weight_files)}));
}

nettune::Network import_bytes(std::string_view bytes, const nettune::ImportOptions& options) {
  return import_with("", options, [&](const ImportOptions& own) { return load_model_bytes(bytes, own); });
}

nettune::Network import_from_memory(std::string_view bytes, const onnx::MemoryFiles& files,
                                    const nettune::ImportOptions& options) {
  return import_with("", options, [&](const ImportOptions& own) { return import_onnx_bytes(bytes, own, files); });
}

std::vector<nettune::Network> import_models(const std::vector<std::string>& models,
                                            const nettune::ImportOptions& options) {
  std::vector<nettune::Network> networks;
  std::map<std::pair<UnknownName::Kind, std::string>, size_t> refusals;
  for (const std::string& model : models) {
    for (nettune::ImportOptions own = options;;) {
      try {
        networks.push_back(import_network(model, own));
        break;
      } catch (const UnknownName& error) {
        const bool given =
            error.kind == UnknownName::Kind::input
                ? own.shapes.erase(error.name) + own.shapes.erase(error.name + ":0") + own.values.erase(error.name)
                : own.dims.erase(error.name) + own.typical.erase(error.name);
        if (!given || ++refusals[{error.kind, error.name}] == models.size()) throw;
      }
    }
  }
  return networks;
}

}  // namespace nt

nettune::Network nettune::import_model(const std::string& model, const ImportOptions& options) {
  return nt::with_public_errors([&] { return nt::import_network(model, options); });
}

nettune::Sizes nettune::Sizes::range(int64_t least, int64_t most) {
  if (least > most) throw InputError(fmt::format("the range {}..{} is empty", least, most));
  Sizes sizes(least);
  sizes.most = most;
  return sizes;
}

nettune::Sizes nettune::Sizes::one_of(std::vector<int64_t> sizes) {
  if (sizes.empty()) throw InputError("a list of sizes is empty");
  std::ranges::sort(sizes);
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  Sizes all = range(sizes.front(), sizes.back());
  if (sizes.size() > 1) all.listed = std::move(sizes);
  return all;
}

nettune::Sizes nettune::Sizes::following(std::string formula) {
  Sizes sizes;
  sizes.formula = std::move(formula);
  return sizes;
}
