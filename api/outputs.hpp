// Finds a bad path for an output before the work, not after it.
#pragma once

#include "api/network.hpp"

namespace nt {

/// Refuses an output that would replace one of the inputs, or any tuning log.
void check_replaceable(const std::string& output, const std::vector<std::string>& inputs);
/// The same for a network's files and its logs, and that the path can be written.
void check_output(const std::string& path, const nettune::Network::State& network,
                  const std::vector<std::string>& logs);

}  // namespace nt
