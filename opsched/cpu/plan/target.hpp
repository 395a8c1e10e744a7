// What schedules and code generation know about a CPU.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace nt::cpu {

struct Target {
  std::string model;   ///< LLVM's name for it.
  std::string triple;  ///< "x86_64-unknown-linux-gnu" or "aarch64-unknown-linux-gnu".
  /// What all code may use, and so what a machine needs to run any. LLVM's spelling, out of: sse4.2 avx avx2 fma f16c
  /// bmi bmi2 avx512f avx512vl avx512dq avx512bw neon.
  std::vector<std::string> features;
  /// What only narrow products use, so that other models run without it: avx512vnni avxvnni avx512bf16 amx-int8
  /// amx-bf16 dotprod i8mm bf16.
  std::vector<std::string> extensions;
  bool rounds_to_bfloat16 = false;  ///< For --precision bf16.
  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t l1_bytes = 32 << 10;  ///< Data caches of one core.
  int64_t l2_bytes = 512 << 10;

  bool is_arm() const { return triple.starts_with("aarch64"); }
  bool has(std::string_view feature) const {
    return std::ranges::count(features, feature) + std::ranges::count(extensions, feature) > 0;
  }
};

}  // namespace nt::cpu
