#include "runtime/context.hpp"

#include <algorithm>
#include <chrono>

#include "runtime/cpu/machine.hpp"
#include "runtime/error.hpp"
#include "runtime/gpu/model.hpp"

namespace nt::runtime {
namespace {

/// Hardware prefetchers run on to the end of a page, so threads' scratch areas never share one.
constexpr int64_t page_bytes = 4096;

int64_t whole_pages(int64_t bytes) { return round_up(bytes, page_bytes); }

std::string shape_text(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t extent : shape) text += (text.empty() ? "" : "x") + std::to_string(extent);
  return text.empty() ? "scalar" : text;
}

void check_tensor(const char* role, const PortInfo& port, const nettune_tensor& tensor, GpuApi api) {
  const auto refuse = [&](const std::string& problem) {
    throw Error(NETTUNE_INVALID_ARGUMENT, std::string(role) + " \"" + port.name + "\" " + problem);
  };
  if (tensor.type != port.type.code) {
    const ElementType* type = find_element_type(tensor.type);
    refuse("has type " + (type ? std::string(type->name) : std::to_string(tensor.type)) + "; the model wants " +
           std::string(port.type.name));
  }
  if (tensor.rank < 0 || (tensor.rank > 0 && !tensor.shape)) refuse("has no shape");
  const std::span<const int64_t> shape(tensor.shape, tensor.rank);
  if (!std::ranges::equal(shape, port.shape)) {
    refuse("has shape " + shape_text(shape) + "; the model wants " + shape_text(port.shape));
  }
  if (tensor.memory != NETTUNE_HOST && (api != GpuApi::cuda || tensor.memory != NETTUNE_DEVICE)) {
    refuse(api == GpuApi::cuda   ? "is in neither host nor device memory"
           : api == GpuApi::none ? "is not in host memory, which a CPU model needs"
                                 : "is not in host memory, which an OpenCL model needs");
  }
  if (!tensor.data && port.bytes() > 0) refuse("has no data");
  if (reinterpret_cast<uintptr_t>(tensor.data) % port.type.bytes != 0) refuse("is not aligned to its element size");
}

void check_tensors(const char* role, const std::vector<PortInfo>& ports, std::span<const nettune_tensor> tensors,
                   GpuApi api) {
  if (tensors.size() != ports.size()) {
    throw Error(NETTUNE_INVALID_ARGUMENT, "the model has " + std::to_string(ports.size()) + " " + role +
                                              "(s), and was given " + std::to_string(tensors.size()));
  }
  for (size_t i = 0; i < ports.size(); ++i) check_tensor(role, ports[i], tensors[i], api);
}

void check_apart(const PortInfo& output, const void* data, const std::vector<PortInfo>& ports,
                 std::span<const nettune_tensor> tensors) {
  const auto start = reinterpret_cast<uintptr_t>(data);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto other = reinterpret_cast<uintptr_t>(tensors[i].data);
    if (std::max(start, other) < std::min(start + output.bytes(), other + ports[i].bytes())) {
      throw Error(NETTUNE_INVALID_ARGUMENT, "output \"" + output.name + "\" overlaps \"" + ports[i].name + "\"");
    }
  }
}

}  // namespace

Context::Context(std::shared_ptr<const Model> model, int threads)
    : model_(std::move(model)),
      pool_(model_->gpu() && threads >= 0 ? 1
            : threads == 0                ? default_thread_count()
                                          : threads) {
  const Manifest& manifest = model_->manifest();
  if (model_->gpu()) {
    gpu_ = std::make_shared<GpuContext>(*model_->gpu(), manifest);
    return;
  }
  const int64_t arena_bytes = whole_pages(manifest.arena_bytes);
  scratch_.stride = whole_pages(manifest.scratch_bytes());
  memory_ = Pages::huge(arena_bytes + scratch_.stride * pool_.size());
  scratch_.base = memory_.data() + arena_bytes;
  for (const Step& step : manifest.steps) {
    for (const Location& location : step.operands) {
      void* address = nullptr;
      if (location.space == Location::Space::arena) {
        address = memory_.data() + location.position;
      } else if (location.space == Location::Space::weights) {
        address = const_cast<char*>(model_->weights().data()) + location.position;
      } else {
        bindings_.push_back({operands_.size(), location});
      }
      operands_.push_back(address);
    }
  }
}

void Context::check(std::span<const nettune_tensor> inputs, std::span<const nettune_tensor> outputs) const {
  const Manifest& manifest = model_->manifest();
  const GpuApi api = gpu_api(manifest.target);
  check_tensors("input", manifest.inputs, inputs, api);
  check_tensors("output", manifest.outputs, outputs, api);
  for (size_t i = 0; i < outputs.size(); ++i) {
    check_apart(manifest.outputs[i], outputs[i].data, manifest.inputs, inputs);
    check_apart(manifest.outputs[i], outputs[i].data, manifest.outputs, outputs.first(i));
  }
}

void Context::report_bad_index(const Step& step) const {
  throw Error(NETTUNE_INDEX_OUT_OF_RANGE,
              "a check fails, or an index computed from the inputs is out of range in task " +
                  std::to_string(model_->manifest().task_id(step.task)) + " (" +
                  model_->manifest().tasks[step.task].name + ")");
}

void Context::enqueue(std::span<const nettune_tensor> inputs, std::span<const nettune_tensor> outputs, void* stream) {
  if (const std::string& target = model_->manifest().target; gpu_api(target) != GpuApi::cuda) {
    throw Error(NETTUNE_INVALID_ARGUMENT, "only a CUDA model runs on a stream, and this one is for " + target);
  }
  check(inputs, outputs);
  gpu_->enqueue(inputs, outputs, stream);
}

void Context::wait() {
  if (const auto step = gpu_ ? gpu_->wait() : std::nullopt) report_bad_index(model_->manifest().steps[*step]);
}

void Context::run(std::span<const nettune_tensor> inputs, std::span<const nettune_tensor> outputs,
                  std::span<double> step_ms) {
  using Clock = std::chrono::steady_clock;
  const ThreadPool::Awake awake(pool_);
  const Manifest& manifest = model_->manifest();
  check(inputs, outputs);
  if (gpu_) {
    gpu_->enqueue(inputs, outputs, std::nullopt, step_ms);
    return wait();
  }
  for (const auto& [operand, port] : bindings_) {
    operands_[operand] = (port.space == Location::Space::input ? inputs : outputs)[port.position].data;
  }

  void* const* operands = operands_.data();
  for (size_t i = 0; i < manifest.steps.size(); ++i) {
    const Step& step = manifest.steps[i];
    const bool timed = i < step_ms.size();
    const Clock::time_point start = timed ? Clock::now() : Clock::time_point{};
    if (pool_.run(model_->kernel(step.task), operands, memory_.data() + step.workspace, scratch_) != kernel_ok) {
      report_bad_index(step);
    }
    if (timed) step_ms[i] = std::chrono::duration<double, std::milli>(Clock::now() - start).count();
    operands += step.operands.size();
  }
}

}  // namespace nt::runtime
