// Prints a GPU program as CUDA C or OpenCL C.
#pragma once

#include "opsched/gpu/lower/program.hpp"

namespace nt::gpu {

/// Each phase is a kernel named as runtime/gpu/code.hpp says, with the arguments of a runtime::GpuLaunch.
std::string source_code(const Program& program, runtime::GpuApi api);

}  // namespace nt::gpu
