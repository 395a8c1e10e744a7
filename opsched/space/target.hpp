// A device of either family, with the name that logs know it by.
#pragma once

#include <variant>

#include "opsched/cpu/plan/target.hpp"
#include "opsched/gpu/plan/target.hpp"

namespace nt {

struct Target {
  std::string name;  ///< As logs and messages spell it: "cpu:icelake-server", never plain "cpu".
  std::variant<cpu::Target, gpu::Target> device;

  /// Each is null for the other family.
  const cpu::Target* cpu() const { return std::get_if<cpu::Target>(&device); }
  const gpu::Target* gpu() const { return std::get_if<gpu::Target>(&device); }

  /// As a model file names it: "x86_64", "aarch64", "sm_90" or "opencl".
  std::string architecture() const {
    return gpu() ? gpu()->architecture : cpu()->triple.substr(0, cpu()->triple.find('-'));
  }
  const std::vector<std::string>& features() const { return gpu() ? gpu()->features : cpu()->features; }
  runtime::GpuApi gpu_api() const { return gpu() ? gpu()->api : runtime::GpuApi::none; }
  /// As --precision spells it.
  std::string precision() const {
    return std::string(gpu::precision_names[gpu() ? gpu()->precision : gpu::Precision::fp32].name);
  }
};

}  // namespace nt
