// What schedules and code generation know about a CPU.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace nt::cpu {

struct Target {
  std::string model;   ///< LLVM's name for it.
  std::string triple;  ///< "x86_64-unknown-linux-gnu" or "aarch64-unknown-linux-gnu".
  /// The instruction-set extensions that code may use, and so all that a machine needs to run it. LLVM's spelling,
  /// out of: sse4.2 avx avx2 fma f16c bmi bmi2 avx512f avx512vl avx512dq avx512bw neon.
  std::vector<std::string> features;
  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t l1_bytes = 32 << 10;  ///< Data caches of one core.
  int64_t l2_bytes = 512 << 10;
};

}  // namespace nt::cpu
