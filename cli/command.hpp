// The commands: what they take, and what they give.
#pragma once

#include <nlohmann/json.hpp>

#include "api/tools/model_files.hpp"

namespace nt::cli {

using Json = nlohmann::ordered_json;

/// The values of the options of all commands. A process runs one command, which reads those that it declares.
struct Arguments {
  std::string model, output;
  std::vector<std::string> models;  ///< Of `tune`, which takes several.
  nettune::ImportOptions import;
  std::map<std::string, std::string> values;  ///< Those of `import`, as they were written.
  nettune::CompileOptions compile{.logs = {}};
  nettune::TuneOptions tuning;
  RunOptions running;
  std::string action, stage = "compute", after;
  int task = -1, runs = 0;
  bool json = false, csv = false, profile = false;
};

/// A command's result in both forms, of which --json chooses the one that is printed.
struct Output {
  Json json;
  std::string text;
  bool interrupted = false;  ///< Whether Ctrl-C ended the command.
};

struct Option {
  std::string names;  ///< "--threads", "-o,--output", or a word in capitals for a positional argument.
  std::string value_name;
  std::string help;
  /// A flag, a text, a repeatable text, or a function that parses each occurrence and may throw InputError.
  std::variant<bool*, std::string*, std::vector<std::string>*, std::function<void(const std::string&)>> destination;
  bool required = false;
};

struct Command {
  std::string name;
  Output (*run)(const Arguments&);
  std::string summary;
  std::vector<std::string> examples;
  std::vector<Option> options;  ///< Besides --json, which every command takes.
};

/// Their options point into `arguments`.
std::vector<Command> all_commands(Arguments& arguments);

Output tasks_command(const Arguments& arguments);
Output tune_command(const Arguments& arguments);
Output compile_command(const Arguments& arguments);
Output show_command(const Arguments& arguments);
Output report_command(const Arguments& arguments);
Output run_command(const Arguments& arguments);
Output bench_command(const Arguments& arguments);
Output inspect_command(const Arguments& arguments);
Output log_command(const Arguments& arguments);
Output models_command(const Arguments& arguments);
Output doctor_command(const Arguments& arguments);

}  // namespace nt::cli
