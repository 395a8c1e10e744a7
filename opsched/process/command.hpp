// How a helper program is reached.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/descriptor.hpp"

namespace nt {

/// With neither words nor `connect`, the installed helper is started.
struct Command {
  Command() = default;
  Command(std::initializer_list<std::string> words) : words(words), label(words.size() > 0 ? *words.begin() : "") {}

  /// A command line as a user types it.
  static Command in_shell(const std::string& line) {
    Command command{"/bin/sh", "-c", line};
    command.label = line;
    return command;
  }

  bool is_installed_helper() const { return words.empty() && !connect; }

  std::vector<std::string> words;
  /// In place of words: has something else start the helper, and gives a socket to it. It is called from any thread.
  std::function<runtime::Descriptor()> connect;
  std::string label;  ///< For messages.
};

}  // namespace nt
