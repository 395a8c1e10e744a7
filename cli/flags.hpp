// The flags that several commands share.
#pragma once

#include "cli/command.hpp"
#include "cli/spellings.hpp"
#include "nettune/nettune.hpp"

namespace nt::cli {

inline const std::string default_log = nettune::default_log;

Option integer_option(const std::string& name, std::string help, int& destination, int least, int most);
Option target_option(std::string& target);
Option precision_option(std::string& precision);
Option threads_option(int& threads);
Option worker_option(std::string& command);
Option jobs_option(int& jobs);
Option json_option(bool& json);

/// Which network, for which target, with which logs.
struct NetworkFlags {
  std::string model;
  nettune::ImportOptions import;
  nettune::CompileOptions compile{.logs = {}};
  std::vector<std::string> workers;  ///< Of `tune`.

  /// The options that fill these in, followed by `more`.
  std::vector<Option> options(std::vector<Option> more);
  /// `compile`, with the default log if none was named and it exists.
  nettune::CompileOptions with_default_log() const;
  /// Prints the importer's notes.
  nettune::Network import_network() const;
  /// The command line that tunes these tasks, or all if there are none, for this thread count.
  std::string tune_command(const std::vector<int>& tasks, int threads) const;
};

}  // namespace nt::cli
