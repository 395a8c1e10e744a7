#include "opsched/measure/worker/cpu_bench.hpp"

namespace nt {
namespace {

std::vector<void*> addresses_of(const std::vector<GuardedBuffer>& inputs, const GuardedBuffer& output) {
  std::vector<void*> addresses;
  for (const GuardedBuffer& buffer : inputs) addresses.push_back(buffer.size() > 0 ? buffer.data() : nullptr);
  addresses.push_back(output.data());
  return addresses;
}

}  // namespace

GuardedBuffer CpuBench::generate(const Recipe& recipe) {
  const GuardedBuffer buffer(stored_bytes(recipe));
  generate_stored(recipe, buffer.data());
  return buffer;
}

void CpuBench::poison(Buffer& buffer, int64_t bytes, std::byte value) {
  buffer.resize(bytes);
  buffer.fill(value);
}

void CpuBench::make_room(const runtime::KernelInfo& kernel) {
  poison(workspace_, kernel.workspace_bytes, poison_byte(NETTUNE_FLOAT32));
  scratch_.prepare(pool_.size(), kernel.scratch_bytes);
}

bool CpuBench::run(const runtime::LoadedKernel& kernel, const std::vector<void*>& addresses) {
  return pool_.run(kernel, addresses.data(), workspace_.data(), {scratch_.base(), scratch_.stride()}) ==
         runtime::kernel_ok;
}

double CpuBench::run_guarded(const CodeRef& code, const std::vector<Buffer>& inputs, const Buffer& output) {
  const runtime::LoadedKernel kernel = libraries.at(code.library).kernel(code.info);
  make_room(code.info);
  const auto start = std::chrono::steady_clock::now();
  const bool in_range = run(kernel, addresses_of(inputs, output));
  const double ms = ms_since(start);
  require_unwritten(output.guards_are_intact(), "output");
  require_unwritten(workspace_.guards_are_intact(), "workspace");
  require_unwritten(scratch_.guards_are_intact(), "scratch");
  require_in_range(in_range);
  return ms;
}

Timer CpuBench::timer(const KernelRef& kernel, std::vector<Buffer> inputs, const Buffer& output) {
  std::vector<void*> addresses = addresses_of(inputs, output);
  // It keeps the inputs, which a cache may drop meanwhile.
  return [this, &kernel, loaded = libraries.at(kernel.code.library).kernel(kernel.code.info), addresses,
          kept = std::move(inputs)](int64_t repeats) mutable {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t repeat = 0; repeat < repeats; ++repeat) {
      for (size_t i = 0; i < kept.size(); ++i) {
        if (kernel.operands[i].cold) addresses[i] = weights_.next_window(kernel.operands[i].bytes);
      }
      require_in_range(run(loaded, addresses));
    }
    return ms_since(start);
  };
}

}  // namespace nt
