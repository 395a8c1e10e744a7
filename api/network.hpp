// What stands behind the public Network, and the steps that the API's verbs share.
#pragma once

#include "api/extras.hpp"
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

/// Packs the weights and writes the model file, unless a file of weights has changed since the import.
void write_network(const nettune::Network::State& network, const Kernels& kernels, const std::string& path);

nettune::CompileReport describe_kernels(const std::vector<WeightedTask>& tasks, const Kernels& kernels,
                                        const Knowledge& knowledge);

}  // namespace nt
