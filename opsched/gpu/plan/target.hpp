// What schedules and code generation know about a GPU.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/base/enum_table.hpp"
#include "runtime/gpu/info.hpp"

namespace nt::gpu {

/// What the factors of a matrix product may be rounded to. Sums, and all other arithmetic, stay float32.
enum class Precision : uint8_t { fp32, tf32, fp16 };

inline constexpr EnumTable precision_names{
    std::to_array<Named<Precision>>({{Precision::fp32, "fp32"}, {Precision::tf32, "tf32"}, {Precision::fp16, "fp16"}})};

struct Target {
  runtime::GpuApi api = runtime::GpuApi::none;
  std::string architecture;           ///< "sm_90" or "opencl".
  std::vector<std::string> features;  ///< What a driver needs to run the code.
  Precision precision = Precision::fp32;
  int multiprocessors = 1;
  int block_threads = 1;  ///< A power of two.
  int shared_bytes = 0;
  int thread_registers = 0;
  int block_registers = 0;
  bool has_float64 = true;
};

/// Without a device, for any desktop GPU.
Target opencl_target(const std::optional<runtime::GpuInfo>& device);

}  // namespace nt::gpu
