// Generated code, loaded from memory.
#pragma once

#include <string_view>
#include <vector>

#include "runtime/cpu/kernel.hpp"

namespace nt::runtime {

struct LoadedPhase {
  PhaseFunction function = nullptr;
  int64_t items = 0;
};

/// Valid while its library lives.
using LoadedKernel = std::vector<LoadedPhase>;

class Library {
 public:
  /// Takes the bytes of a shared object. It holds no file descriptor, so its host may close them all.
  explicit Library(std::string_view code);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  LoadedKernel kernel(const KernelInfo& info) const;

 private:
  void* handle_ = nullptr;
};

}  // namespace nt::runtime
