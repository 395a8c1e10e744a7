#include "opsched/gpu/plan/target.hpp"

#include <algorithm>
#include <bit>

namespace nt::gpu {

Target opencl_target(const std::optional<runtime::GpuInfo>& device) {
  // What desktop GPUs of every make allow. Keeping within it lets a log or a model made on one device serve another.
  const runtime::GpuInfo portable{.multiprocessors = 24, .block_threads = 256, .shared_bytes = 32 << 10};
  // OpenCL does not tell. Intel's and AMD's GPUs run well with about so many.
  constexpr int thread_registers = 160;
  const runtime::GpuInfo& info = device ? *device : portable;
  return {
      .api = runtime::GpuApi::opencl,
      .architecture = "opencl",
      .multiprocessors = info.multiprocessors,
      .block_threads = static_cast<int>(std::bit_floor<unsigned>(std::min(info.block_threads, portable.block_threads))),
      .shared_bytes = static_cast<int>(std::min(info.shared_bytes, portable.shared_bytes)),
      .thread_registers = thread_registers,
      .block_registers = thread_registers * portable.block_threads,
      .has_float64 = info.has_float64};
}

}  // namespace nt::gpu
