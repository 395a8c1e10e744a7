#include <filesystem>

#include "api/errors.hpp"
#include "api/network.hpp"
#include "api/te/nodes.hpp"
#include "frontend/load.hpp"
#include "graph/base/error.hpp"
#include "graph/base/unknown_name.hpp"
#include "models/models.hpp"

namespace nt {
namespace {

template <typename Load>
nettune::Network import_with(const std::string& source, const nettune::ImportOptions& options, const Load& load) {
  std::vector<std::string> notes;
  CustomOperators operators;
  for (const auto& [key, function] : options.operators) {
    const auto& [domain, name] = key;
    operators[domain.empty() || domain == "ai.onnx" ? name : domain + "." + name] = te::adapt(function);
  }
  Graph graph = load({.shapes = options.shapes,
                      .dims = options.dims,
                      .output_names = options.output_names,
                      .signature = options.signature,
                      .on_note = [&](const std::string& note) { notes.push_back(note); },
                      .operators = std::move(operators)});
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
  const std::string refusal = "--shape, --output-name and --signature do not apply to the built-in network " + model +
                              "\n  set its dimensions with --dim; nettune models lists them";
  if (!options.output_names.empty() || !options.signature.empty()) throw InputError(refusal);
  if (!options.shapes.empty()) throw UnknownName(UnknownName::Kind::input, options.shapes.begin()->first, refusal);
  return network_of(model, build_builtin(model, options.dims));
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
        const bool given = error.kind == UnknownName::Kind::input
                               ? own.shapes.erase(error.name) + own.shapes.erase(error.name + ":0")
                               : own.dims.erase(error.name);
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
