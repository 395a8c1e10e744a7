// Runs AMX's instructions on an x86 CPU that lacks them: each one traps, and a signal handler decodes and performs it.
#pragma once

#include <csignal>
#include <cstdint>

namespace nt::testing {

/// Emulates while it lives, for one thread. An instruction that real hardware would refuse ends the process.
class AmxEmulation {
 public:
  AmxEmulation();
  AmxEmulation(const AmxEmulation&) = delete;
  AmxEmulation& operator=(const AmxEmulation&) = delete;
  ~AmxEmulation();

  /// The number of tile products so far.
  static int64_t products();
  /// Whether code has configured the tiles and not released them.
  static bool holds_tiles();

 private:
  struct sigaction previous_{};
};

}  // namespace nt::testing
