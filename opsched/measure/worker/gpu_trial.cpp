#include "opsched/measure/worker/gpu_trial.hpp"

#include <algorithm>
#include <cmath>

#include "opsched/measure/worker/judging.hpp"
#include "opsched/measure/worker/operands.hpp"

namespace nt {
namespace {

using Status = WorkerReply::Status;
using runtime::GpuAddress, runtime::GpuLaunch;

constexpr int64_t operand_cache_bytes = 512 << 20, reference_cache_bytes = 256 << 20;
/// Events resolve about half a microsecond, and a sequence takes a few to start: both are small beside this.
constexpr double least_sequence_ms = 0.25;
constexpr double most_launches = 100;

}  // namespace

GpuAddress GpuTrialRunner::Buffer::data() const { return {memory.get(), guard_bytes}; }

WorkerReply GpuTrialRunner::answer(const WorkerRequest& request) {
  return reply_to([&] {
    if (!gpu_) return set_up(request);
    for (const uint64_t id : request.unload) libraries_.erase(id);
    for (size_t i = 0; i < request.load.size(); ++i) libraries_[request.load[i]].code = request.libraries[i];
    reserve_weights(request.weight_bytes);
    const TrialSpec& trial = request.trial;
    if (trial.key.empty()) return WorkerReply{};
    const bool paired = trial.samples.empty();
    HostBytes reference;
    if (paired) {
      const HostBytes* kept = references_.find(trial.key);
      reference = kept ? *kept : references_.put(trial.key, output_of(trial, trial.reference), output_bytes(trial));
    }
    Mismatch mismatch =
        judge_output(trial, output_of(trial, trial.candidate)->data(), paired ? reference->data() : nullptr);

    const KernelRef& incumbent = paired ? trial.incumbent : trial.candidate;
    resize(workspace_, std::max(trial.candidate.code.info.workspace_bytes, incumbent.code.info.workspace_bytes),
           guard_byte);
    const double typical_ms = time(trial, incumbent, 1);
    const auto repeats = static_cast<int64_t>(std::min(std::ceil(least_sequence_ms / typical_ms), most_launches));
    WorkerReply reply = time_in_turns(
        trial, [&] { return time(trial, trial.candidate, repeats); }, [&] { return time(trial, incumbent, repeats); });
    reply.mismatch = std::move(mismatch);
    return reply;
  });
}

WorkerReply GpuTrialRunner::set_up(const WorkerRequest& request) {
  const runtime::GpuApi api = runtime::gpu_api(request.gpu_target);
  const std::vector<runtime::GpuInfo> all = runtime::list_gpus(api);
  const runtime::GpuInfo info = runtime::choose_gpu(all, request.gpu_target, request.gpu_index);
  gpu_ = runtime::open_gpu(api, info);
  queue_ = gpu_->make_queue();
  operands_ = Recent<Buffer>(operand_cache_bytes);
  references_ = Recent<HostBytes>(reference_cache_bytes);
  reserve_weights(request.weight_bytes);

  WorkerDevice device = info.is_cpu ? this_cpu() : WorkerDevice();
  device.model = info.name;
  device.architecture = info.architecture;
  device.features = {};
  device.cores = 1;
  device.target = api == runtime::GpuApi::cuda ? "cuda:" + info.architecture : request.gpu_target;
  device.gpu = info;
  device.gpus = all;
  return {.device = device};
}

const runtime::GpuKernel* GpuTrialRunner::load(const CodeRef& code) {
  Library& library = libraries_.at(code.library);
  std::shared_ptr<runtime::GpuKernel>& kernel = library.kernels[code.info.symbol];
  if (!kernel) kernel = gpu_->load(runtime::find_gpu_code(library.code, code.info.symbol), code.info);
  return kernel.get();
}

void GpuTrialRunner::resize(Buffer& buffer, int64_t bytes, std::byte fill) {
  if (!buffer.memory || bytes > buffer.capacity) {
    queue_->wait();
    buffer.memory.reset();
    buffer.memory = gpu_->allocate(bytes + 2 * guard_bytes);
    buffer.capacity = bytes;
  }
  buffer.bytes = bytes;
  queue_->fill({buffer.memory.get()}, guard_byte, bytes + 2 * guard_bytes);
  if (fill != guard_byte && bytes > 0) queue_->fill(buffer.data(), fill, bytes);
}

GpuTrialRunner::HostBytes GpuTrialRunner::download(GpuAddress from, int64_t bytes) {
  const auto host = std::make_shared<std::vector<std::byte>>(bytes);
  queue_->read(host->data(), from, bytes);
  queue_->wait();
  return host;
}

bool GpuTrialRunner::guards_are_intact(const Buffer& buffer) {
  return std::ranges::all_of(std::array{-guard_bytes, buffer.bytes}, [&](int64_t start) {
    return std::ranges::count(*download(buffer.data() + start, guard_bytes), guard_byte) == guard_bytes;
  });
}

GpuTrialRunner::Buffer GpuTrialRunner::input(const TrialSpec& trial, int index) {
  const std::string name = trial.key + " input " + std::to_string(index);
  if (const Buffer* kept = operands_.find(name)) return *kept;
  const Recipe& recipe = trial.inputs.at(index);
  std::vector<std::byte> values(recipe.count * element_bytes(recipe.type));
  generate(recipe, values.data());
  Buffer buffer;
  resize(buffer, std::ssize(values), guard_byte);
  queue_->write(buffer.data(), values.data(), buffer.bytes);
  queue_->wait();
  return operands_.put(name, buffer, buffer.bytes);
}

GpuTrialRunner::Buffer GpuTrialRunner::operand(const TrialSpec& trial, const OperandRef& operand) {
  if (operand.packing_key.empty()) return input(trial, operand.input);
  const std::string name = trial.key + " input " + std::to_string(operand.input) + " as " + operand.packing_key;
  if (const Buffer* kept = operands_.find(name)) return *kept;
  Buffer packed;
  resize(packed, operand.bytes, guard_byte);
  run_guarded(operand.packing, std::vector(operand.packing_operands, input(trial, operand.input)), packed);
  return operands_.put(name, packed, packed.bytes);
}

GpuLaunch GpuTrialRunner::launch(const CodeRef& code, const std::vector<Buffer>& inputs, const Buffer& output) {
  GpuLaunch launch{load(code)};
  for (const Buffer& buffer : inputs) launch.arguments.push_back(buffer.data());
  launch.arguments.insert(launch.arguments.end(), {output.data(), workspace_.data(), status_.data()});
  return launch;
}

void GpuTrialRunner::run_guarded(const CodeRef& code, const std::vector<Buffer>& inputs, const Buffer& output) {
  resize(workspace_, code.info.workspace_bytes, poison_byte(NETTUNE_FLOAT32));
  resize(status_, sizeof(int32_t), std::byte{0});
  const auto sequence = gpu_->record(std::array{launch(code, inputs, output)});
  queue_->run(*sequence);
  queue_->wait();
  if (!guards_are_intact(output)) throw Verdict{Status::wrong_result, "it wrote outside its output"};
  if (!guards_are_intact(workspace_)) throw Verdict{Status::wrong_result, "it wrote outside its workspace"};
  if (download(status_.data(), 1)->front() != std::byte{0})
    throw Verdict{Status::index_out_of_range, "an index was out of range"};
}

GpuTrialRunner::HostBytes GpuTrialRunner::output_of(const TrialSpec& trial, const KernelRef& kernel) {
  std::vector<Buffer> inputs;
  for (const OperandRef& each : kernel.operands) inputs.push_back(operand(trial, each));
  resize(output_, output_bytes(trial), poison_byte(trial.output_type));
  run_guarded(kernel.code, inputs, output_);
  return download(output_.data(), output_.bytes);
}

void GpuTrialRunner::reserve_weights(int64_t bytes) {
  if (bytes <= weights_.bytes) return;
  WeightPool values;
  values.reserve(bytes);
  resize(weights_, bytes, guard_byte);
  queue_->write(weights_.data(), values.next_window(bytes), bytes);
  queue_->wait();
}

/// As in a network, the launches are one graph, and each finds its weights outside the cache.
double GpuTrialRunner::time(const TrialSpec& trial, const KernelRef& kernel, int64_t repeats) {
  std::vector<Buffer> inputs;
  for (const OperandRef& each : kernel.operands) {
    inputs.push_back(each.cold ? Buffer() : operand(trial, each));
    if (each.cold) reserve_weights(each.bytes);
  }
  std::vector<GpuLaunch> launches(repeats, launch(kernel.code, inputs, output_));
  for (GpuLaunch& each : launches) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!kernel.operands[i].cold) continue;
      const int64_t bytes = kernel.operands[i].bytes;
      if (next_weights_ + bytes > weights_.bytes) next_weights_ = 0;
      each.arguments[i] = weights_.data() + next_weights_;
      next_weights_ += runtime::round_up(bytes, guard_bytes);
    }
  }
  return std::max(queue_->time(*gpu_->record(launches)), 1e-6) / static_cast<double>(repeats);
}

}  // namespace nt
