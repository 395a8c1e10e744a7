#include "api/outputs.hpp"

#include <filesystem>

#include "graph/base/error.hpp"
#include "runtime/format/replacing_file.hpp"

namespace nt {

void check_replaceable(const std::string& output, const std::vector<std::string>& inputs) {
  std::error_code ignored;
  const auto resolved = [&](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  };
  for (const std::string& input : inputs) {
    // A log that tuning will make does not exist yet, so the names are compared too.
    if (std::filesystem::equivalent(output, input, ignored) ||
        (!resolved(input).empty() && resolved(output) == resolved(input))) {
      throw InputError("the output " + output + " would replace the input " + input + "\n  name another file");
    }
  }
  if (looks_like_log(output))
    throw InputError("the output " + output + " would replace a tuning log\n  name another file");
}

void check_output(const std::string& path, const nettune::Network::State& network,
                  const std::vector<std::string>& logs) {
  std::vector<std::string> inputs = logs;
  inputs.push_back(network.source);
  inputs.insert(inputs.end(), network.source_files.begin(), network.source_files.end());
  check_replaceable(path, inputs);
  const runtime::ReplacingFile writable(path);
}

}  // namespace nt
