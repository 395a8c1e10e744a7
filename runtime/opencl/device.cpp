#include "runtime/opencl/device.hpp"

#include <algorithm>
#include <mutex>

#include "runtime/opencl/loader.hpp"

namespace nt::runtime {
namespace {

using opencl::check, opencl::Handle, opencl::loader, opencl::Loader;

constexpr size_t longest_quoted_log = 1500;

template <auto release>
struct Release {
  void operator()(Handle handle) const { (loader().*release)(handle); }
};
template <auto release>
using Owned = std::unique_ptr<void, Release<release>>;

/// Calls one of the functions that give a handle, and report through their last argument.
template <typename Function, typename... Arguments>
Handle create(const char* to, Function function, Arguments... arguments) {
  opencl::Result result = 0;
  const Handle handle = function(arguments..., &result);
  check(result, to);
  return handle;
}

template <typename Value, typename Function, typename... Arguments>
Value query(Function function, Arguments... arguments) {
  Value value{};
  if constexpr (std::is_same_v<Value, std::string>) {
    size_t size = 0;
    check(function(arguments..., 0, nullptr, &size), "describe itself");
    value.resize(size);
    check(function(arguments..., size, value.data(), nullptr), "describe itself");
    return value.c_str();
  } else {
    check(function(arguments..., sizeof value, &value, nullptr), "describe its work");
    return value;
  }
}

/// Of every platform, in the loader's order.
std::vector<Handle> all_devices() {
  static std::mutex mutex;  // Some drivers cannot be started from two threads at once.
  const std::scoped_lock lock(mutex);
  uint32_t count = 0;
  if (loader().platforms(0, nullptr, &count) != 0) count = 0;
  std::vector<Handle> platforms(count), devices;
  if (count > 0) check(loader().platforms(count, platforms.data(), nullptr), "be found");
  for (const Handle platform : platforms) {
    if (loader().devices(platform, opencl::all_devices, 0, nullptr, &count) != 0 || count == 0) continue;
    devices.resize(devices.size() + count);
    check(loader().devices(platform, opencl::all_devices, count, &*(devices.end() - count), nullptr), "be found");
  }
  if (!devices.empty()) return devices;
  throw Error(NETTUNE_UNSUPPORTED_DEVICE,
              "there is no OpenCL device\n  install your GPU's OpenCL driver, such as Debian's intel-opencl-icd; "
              "pocl-opencl-icd runs on the CPU");
}

struct Memory final : GpuMemory {
  Owned<&Loader::release_buffer> buffer;
};

struct Kernel final : GpuKernel {
  Owned<&Loader::release_program> program;
  KernelInfo info;

  Owned<&Loader::release_kernel> phase(size_t i) const {
    return Owned<&Loader::release_kernel>(
        create("find a kernel", loader().create_kernel, program.get(), phase_symbol(gpu_function, i).c_str()));
  }
};

/// An OpenCL kernel holds its arguments, so each launch has its own.
struct Sequence final : GpuSequence {
  struct Phase {
    Owned<&Loader::release_kernel> kernel;
    size_t all_threads, group_threads;
  };
  std::vector<Phase> phases;
};

Handle buffer_of(GpuAddress address) { return static_cast<const Memory*>(address.memory)->buffer.get(); }

class Queue final : public GpuQueue {
 public:
  explicit Queue(Handle queue) : queue_(queue) {}

  void write(GpuAddress to, const void* from, int64_t bytes, nettune_memory) override {
    check(loader().write(queue_.get(), buffer_of(to), 0, to.offset, bytes, from, 0, nullptr, nullptr), "take an input");
  }

  void read(void* to, GpuAddress from, int64_t bytes, nettune_memory) override {
    check(loader().read(queue_.get(), buffer_of(from), 0, from.offset, bytes, to, 0, nullptr, nullptr),
          "give an output");
  }

  void copy(GpuAddress to, GpuAddress from, int64_t bytes) override {
    check(
        loader().copy(queue_.get(), buffer_of(from), buffer_of(to), from.offset, to.offset, bytes, 0, nullptr, nullptr),
        "copy memory");
  }

  void fill(GpuAddress to, std::byte value, int64_t bytes) override {
    check(loader().fill(queue_.get(), buffer_of(to), &value, 1, to.offset, bytes, 0, nullptr, nullptr), "fill memory");
  }

  void run(const GpuSequence& sequence) override {
    for (const Sequence::Phase& phase : static_cast<const Sequence&>(sequence).phases) launch(phase, nullptr);
  }

  double time(const GpuSequence& sequence) override {
    Owned<&Loader::release_event> first, last;
    for (const Sequence::Phase& phase : static_cast<const Sequence&>(sequence).phases) {
      Handle event = nullptr;
      launch(phase, &event);
      (first ? last : first).reset(event);
    }
    wait();
    const auto start = query<uint64_t>(loader().event_info, first.get(), opencl::started_ns);
    const auto end = query<uint64_t>(loader().event_info, (last ? last : first).get(), opencl::ended_ns);
    return static_cast<double>(end - start) / 1e6;
  }

  void wait() override { check(loader().finish(queue_.get()), "run its kernels"); }
  void use_stream(std::optional<void*>) override {}

 private:
  void launch(const Sequence::Phase& phase, Handle* event) {
    check(loader().launch(queue_.get(), phase.kernel.get(), 1, nullptr, &phase.all_threads, &phase.group_threads, 0,
                          nullptr, event),
          "start a kernel");
  }

  Owned<&Loader::release_queue> queue_;
};

class OpenClGpu final : public Gpu {
 public:
  explicit OpenClGpu(const GpuInfo& info)
      : device_(all_devices().at(info.index)),
        context_(create("make a context", loader().create_context, nullptr, 1, &device_, nullptr, nullptr)) {
    // Otherwise a quotient may be off by 2.5 units in the last place, which quantisation would round wrongly.
    if (query<opencl::Flags>(loader().device_info, device_, opencl::float_config) & opencl::rounds_division_correctly) {
      options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
    }
  }

  std::shared_ptr<GpuMemory> allocate(int64_t bytes) override {
    auto memory = std::make_shared<Memory>();
    memory->buffer.reset(create("allocate memory", loader().create_buffer, context_.get(), opencl::read_write,
                                std::max<size_t>(bytes, 1), nullptr));
    return memory;
  }

  std::shared_ptr<GpuKernel> load(const GpuCode& code, const KernelInfo& info) override {
    auto kernel = std::make_shared<Kernel>();
    kernel->info = info;
    const std::string source(code.text);
    const char* text = source.c_str();
    kernel->program.reset(create("take a kernel", loader().create_program, context_.get(), 1, &text, nullptr));
    if (loader().build(kernel->program.get(), 1, &device_, options_.c_str(), nullptr, nullptr) != 0) {
      const auto log = query<std::string>(loader().build_info, kernel->program.get(), device_, opencl::build_log);
      throw Error(NETTUNE_UNSUPPORTED_DEVICE,
                  "the OpenCL driver cannot build a kernel: " + log.substr(0, longest_quoted_log));
    }
    for (size_t i = 0; i < info.phase_items.size(); ++i) {
      const auto most =
          query<size_t>(loader().kernel_info, kernel->phase(i).get(), device_, opencl::kernel_work_group_size);
      if (info.phase_threads.at(i) <= most) continue;
      throw Error(NETTUNE_UNSUPPORTED_DEVICE, "a kernel has work-groups of " + std::to_string(info.phase_threads[i]) +
                                                  ", and the device runs at most " + std::to_string(most) +
                                                  " of it\n  compile the model on this device");
    }
    return kernel;
  }

  std::unique_ptr<GpuSequence> record(std::span<const GpuLaunch> launches) override {
    auto sequence = std::make_unique<Sequence>();
    for (const GpuLaunch& launch : launches) {
      const Kernel& kernel = *static_cast<const Kernel*>(launch.kernel);
      for (size_t i = 0; i < kernel.info.phase_items.size(); ++i) {
        const size_t threads = kernel.info.phase_threads[i];
        sequence->phases.push_back({kernel.phase(i), kernel.info.phase_items[i] * threads, threads});
        uint32_t next = 0;
        // A buffer and an offset: sub-buffers have a coarse alignment, and may not overlap as an arena's tensors do.
        for (const GpuAddress& address : launch.arguments) {
          const Handle phase = sequence->phases.back().kernel.get(), buffer = buffer_of(address);
          check(loader().set_argument(phase, next++, sizeof buffer, &buffer), "take a kernel's arguments");
          check(loader().set_argument(phase, next++, sizeof address.offset, &address.offset),
                "take a kernel's arguments");
        }
      }
    }
    return sequence;
  }

  std::unique_ptr<GpuQueue> make_queue() override {
    return std::make_unique<Queue>(
        create("make a queue", loader().create_queue, context_.get(), device_, opencl::profiling));
  }

 private:
  Handle device_;
  Owned<&Loader::release_context> context_;
  std::string options_ = "-cl-std=CL1.2 -w";
};

}  // namespace

std::vector<GpuInfo> list_opencl_gpus() {
  std::vector<GpuInfo> devices;
  for (const Handle device : all_devices()) {
    const auto info = loader().device_info;
    const auto extensions = query<std::string>(info, device, opencl::device_extensions);
    devices.push_back({.index = static_cast<int>(devices.size()),
                       .name = query<std::string>(info, device, opencl::device_name),
                       .architecture = "opencl",
                       .multiprocessors = static_cast<int>(query<uint32_t>(info, device, opencl::compute_units)),
                       .block_threads = static_cast<int>(query<size_t>(info, device, opencl::work_group_size)),
                       .shared_bytes = query<int64_t>(info, device, opencl::local_bytes),
                       .is_cpu = (query<opencl::Flags>(info, device, opencl::device_type) & opencl::cpu_device) != 0,
                       .has_float64 = extensions.find("cl_khr_fp64") != std::string::npos});
  }
  return devices;
}

std::shared_ptr<Gpu> open_opencl_gpu(const GpuInfo& info) { return std::make_shared<OpenClGpu>(info); }

}  // namespace nt::runtime
