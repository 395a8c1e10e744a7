// The nettune program: parses the arguments, runs one command, and turns its errors into exit statuses.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "api/errors.hpp"
#include "api/extras.hpp"
#include "cli/command.hpp"

namespace nt::cli {
namespace {

constexpr int exit_failed = 1;
constexpr int exit_bad_input = 2;
constexpr int exit_interrupted = 130;

std::string examples_text(const std::vector<std::string>& examples) {
  return fmt::format("Examples:\n  {}", fmt::join(examples, "\n  "));
}

void declare(CLI::App& app, const Option& option) {
  CLI::Option* added = nullptr;
  if (const auto* flag = std::get_if<bool*>(&option.destination)) {
    added = app.add_flag(option.names, **flag, option.help);
  } else if (const auto* text = std::get_if<std::string*>(&option.destination)) {
    added = app.add_option(option.names, **text, option.help);
  } else if (const auto* texts = std::get_if<std::vector<std::string>*>(&option.destination);
             texts && !option.names.starts_with('-')) {
    added = app.add_option(option.names, **texts, option.help);
  } else {
    // One value for each occurrence, so that a repeatable flag never swallows a positional argument.
    const auto take = texts ? [list = *texts](const std::string& value) { list->push_back(value); }
                            : std::get<std::function<void(const std::string&)>>(option.destination);
    added = app.add_option_function<std::string>(option.names, take, option.help)->trigger_on_parse();
  }
  added->type_name(option.value_name)->required(option.required);
}

/// The arguments, with "help", "help tune" and "version" turned into the flags that mean the same.
std::vector<std::string> arguments_with_flags(int argc, char** argv) {
  std::vector<std::string> words(argv + 1, argv + argc);
  if (words.empty()) return words;
  if (words[0] == "version") return {"--version"};
  if (words[0] != "help") return words;
  if (words.size() == 1 || words[1] == "help" || words[1].starts_with('-')) return {"--help"};
  return {words[1], "--help"};
}

/// Runs the command and prints its result. Gives the exit status.
int parse_and_run(int argc, char** argv) {
  Arguments arguments;
  const std::vector<Command> commands = all_commands(arguments);
  CLI::App app("Tunes and compiles neural networks.", "nettune");
  app.set_version_flag("--version", std::string("nettune ") + release());
  app.require_subcommand(0, 1);
  std::vector<std::string> first_examples, names;
  for (const Command& command : commands) {
    CLI::App* parser = app.add_subcommand(command.name, command.summary)->footer(examples_text(command.examples));
    for (const Option& option : command.options) declare(*parser, option);
    declare(*parser, {"--json", "", "Print one JSON object in place of the text", &arguments.json});
    first_examples.push_back(command.examples.front());
    names.push_back(command.name);
  }
  app.footer(examples_text(first_examples) + "\n\nnettune help COMMAND describes one command.");

  const std::vector<std::string> words = arguments_with_flags(argc, argv);
  const auto refusal = [&] {
    return nettune::InputError(fmt::format(
        "{}\n  the commands are {}; see: nettune --help",
        words.empty() ? "no command was given" : "\"" + words[0] + "\" is not a command", fmt::join(names, ", ")));
  };
  if (words.empty() || (!words[0].starts_with('-') && std::ranges::count(names, words[0]) == 0)) throw refusal();

  try {
    app.parse(std::vector(words.rbegin(), words.rend()));  // CLI11 takes them from the back.
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    if (!app.get_subcommands().empty()) {
      throw nettune::InputError(error.what() +
                                ("\n  see: nettune " + app.get_subcommands()[0]->get_name() + " --help"));
    }
  }
  for (const Command& command : commands) {
    if (!app.got_subcommand(command.name)) continue;
    const Output output = command.run(arguments);
    // Bytes that are not UTF-8, as in a damaged model's names, are replaced in JSON.
    const std::string text =
        arguments.json ? output.json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n" : output.text;
    std::fwrite(text.data(), 1, text.size(), stdout);
    return output.interrupted ? exit_interrupted : 0;
  }
  throw refusal();
}

int report(const char* message, int status) {
  std::fprintf(stderr, "error: %s\n", message);
  return status;
}

}  // namespace
}  // namespace nt::cli

int main(int argc, char** argv) {
  using namespace nt::cli;
  std::signal(SIGXFSZ, SIG_IGN);  // So that a write past the limit on file size fails, and does not kill us.
  try {
    if (const int status = nt::with_public_errors([&] { return parse_and_run(argc, argv); })) return status;
  } catch (const nettune::InputError& error) {
    return report(error.what(), exit_bad_input);
  } catch (const nettune::Error& error) {
    return report(error.what(), exit_failed);
  } catch (const std::bad_alloc&) {
    return report("out of memory", exit_failed);
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout)) return report("cannot write to standard output", exit_failed);
  return 0;
}
