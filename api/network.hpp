// What stands behind the public Network, and the steps that the API's verbs share.
#pragma once

#include "api/knowledge.hpp"
#include "api/weight_files.hpp"

struct nettune::Network::State {
  std::string source;  ///< The path or built-in name, as it was given.
  std::vector<std::string> source_files;
  nt::Partition partition;
  std::vector<std::string> notes;
  nt::WeightFiles weight_files;
};

namespace nt {

nettune::Network network_of(std::string source, Graph graph, std::vector<std::string> notes = {});

/// One set of options serves them all: a shape or dimension goes to the models that have it, and must suit one.
std::vector<nettune::Network> import_models(const std::vector<std::string>& models,
                                            const nettune::ImportOptions& options);

/// From a serialised model, which has no files beside it.
nettune::Network import_bytes(std::string_view bytes, const nettune::ImportOptions& options);

/// All of a compiled model but its weights, which write_network packs.
struct Compiled {
  Kernels kernels;
  nettune::CompileReport report;
};

Compiled build_network(const nettune::Network::State& network, const nettune::CompileOptions& options);
/// Packs the weights and writes the model file, unless a file of weights has changed since the import.
void write_network(const nettune::Network::State& network, const Kernels& kernels, const std::string& path);

/// Ways to reach helpers that no shell command can express, such as Ray's.
struct Connections {
  std::vector<Command> workers;  ///< Beside those of the options.
  Command builder;
};

nettune::TuneReport tune_through(const Connections& connections, const std::vector<nettune::Network>& networks,
                                 const nettune::TuneOptions& options);

nettune::CompileReport describe_kernels(const std::vector<WeightedTask>& tasks, const Kernels& kernels,
                                        const Knowledge& knowledge);

/// A line for each task that has its default schedule, each starting with a line end.
std::string fallback_lines(const std::vector<nettune::CompiledTask>& tasks);

}  // namespace nt
