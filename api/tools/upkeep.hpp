// What the command line does without a network or a model: it checks the set-up, lists the built-in networks, and
// rewrites logs.
#pragma once

#include "nettune/nettune.hpp"

namespace nt {

struct FoundGpu {
  int index = 0;
  std::string name, architecture;
  int multiprocessors = 0;
  std::string kind;  ///< "gpu", or "cpu" for a processor that OpenCL presents as a device.
};

struct Diagnosis {
  std::string version, target;
  std::vector<std::string> features;
  std::string device;
  int threads = 0;
  std::string precision;
  std::vector<FoundGpu> gpus;
  int workers = 0;  ///< How many devices would be timed at once.
};

/// Builds, runs and checks one small kernel, or throws a Failure that says what is missing. `worker` is the shell
/// command that starts the worker, or empty for one on this machine.
Diagnosis diagnose(const nettune::CompileOptions& options, const std::string& worker);

struct BuiltinNetwork {
  std::string name, description;
  std::map<std::string, int64_t> dims;  ///< The dimensions that may be set, with their defaults.
};

std::vector<BuiltinNetwork> builtin_networks();

struct RewrittenLog {
  int64_t tasks = 0, trials = 0;
  std::vector<std::string> warnings;
};

/// Writes each record of the logs once, or with `only_best` just those that compiling needs.
RewrittenLog rewrite_logs(const std::vector<std::string>& logs, const std::string& output, bool only_best);

}  // namespace nt
