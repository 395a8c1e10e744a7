#include "opsched/codegen/builder.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "runtime/cpu/machine.hpp"

namespace nt {
namespace {

using Action = BuilderRequest::Action;

/// For requests that are no single candidate's, and so not bound by a candidate's deadline.
constexpr Seconds patient_timeout{300};
/// A request that loses its builder so often is taken to be the cause, as when it runs out of memory.
constexpr int most_losses = 3;

}  // namespace

Builder::Builder(BuilderOptions options)
    : options_(std::move(options)),
      children_(options_.jobs > 0 ? options_.jobs : runtime::default_thread_count()),
      crew_(children_.size()) {}

Builder::Answer Builder::ask(size_t slot, const BuilderRequest& request, Seconds timeout) {
  std::unique_ptr<Child>& child = children_[slot];
  for (int losses = 0;;) {
    if (!child || !child->is_alive()) child = std::make_unique<Child>(builder_program, options_.command);
    try {
      Answer answer{decode_builder_reply(child->call(encode(request), timeout))};
      if (answer.reply.must_restart) child.reset();
      return answer;
    } catch (const ChannelError& error) {
      child.reset();
      if (error.is_loss() && ++losses < most_losses) continue;
      return {{.error = builder_program + " " + error.what()}, error.kind() == ChannelError::Kind::overran};
    }
  }
}

BuilderReply Builder::ask_first(const BuilderRequest& request) {
  BuilderReply reply;
  crew_.run(1, [&](size_t slot, size_t) { reply = ask(slot, request, patient_timeout).reply; }, Crew::Turn::first);
  return reply;
}

BuilderReply Builder::demand(const BuilderRequest& request) {
  BuilderReply reply = ask_first(request);
  if (reply.bad_input) throw InputError(reply.error);
  if (!reply.error.empty()) throw Failure(reply.error);
  return reply;
}

Target Builder::describe_target(const std::string& spelling, const std::string& precision,
                                std::optional<runtime::GpuInfo> device) {
  const std::string name = standard_target_name(spelling);
  check_target_name(name);
  // A builder describes the CPU that it runs on, and one that a command reaches may run anywhere.
  if (name == "cpu" && !options_.command.is_installed_helper())
    return Builder({.jobs = 1}).describe_target(name, precision);
  const gpu::Target wanted{.api = runtime::gpu_api(name), .precision = parse_precision(precision, name)};
  if (wanted.api == runtime::GpuApi::none) {
    return demand({Action::describe_target, {name, cpu::Target{.rounds_to_bfloat16 = precision == "bf16"}}}).target;
  }
  if (!device) device = local_gpu(name);
  if (wanted.api == runtime::GpuApi::opencl) return {name, gpu::opencl_target(device)};
  return demand({Action::describe_target, {name == "cuda" ? name + ":" + device->architecture : name, wanted}}).target;
}

std::string Builder::source(const BuildJob& job, const Target& target) {
  return demand({Action::source, target, serialize(*job.task), job.schedule, "kernel"}).code;
}

std::string Builder::assembly(const BuildJob& job, const Target& target) {
  return demand({Action::assembly, target, serialize(*job.task), job.schedule, "kernel"}).code;
}

BuiltBatch Builder::build(const std::vector<BuildJob>& jobs, const Target& target) {
  BuiltBatch batch{std::vector<BuiltKernel>(jobs.size())};
  std::vector<std::string> objects(jobs.size());
  crew_.run(jobs.size(), [&](size_t slot, size_t i) {
    auto [reply, timed_out] =
        ask(slot, {Action::object, target, serialize(*jobs[i].task), jobs[i].schedule, "kernel" + std::to_string(i)},
            options_.timeout);
    batch.kernels[i] = {reply.error, timed_out, reply.kernel, reply.fingerprint, reply.spilled_bytes};
    objects[i] = std::move(reply.code);
  });
  if (target.gpu()) {
    for (const std::string& record : objects) batch.library += record;
  } else {
    link(std::move(objects), batch);
  }
  return batch;
}

void Builder::link(std::vector<std::string> objects, BuiltBatch& batch) {
  const auto link_built = [&] {
    BuilderRequest request{Action::link};
    for (size_t i = 0; i < objects.size(); ++i) {
      if (batch.kernels[i].error.empty()) request.objects.push_back(objects[i]);
    }
    return request.objects.empty() ? BuilderReply{} : ask_first(request);
  };
  BuilderReply linked = link_built();
  if (!linked.error.empty()) {
    // Linking each alone finds the ones at fault.
    for (size_t i = 0; i < objects.size(); ++i) {
      std::string& error = batch.kernels[i].error;
      if (error.empty()) error = ask_first({.action = Action::link, .objects = {objects[i]}}).error;
    }
    linked = link_built();
    if (!linked.error.empty()) throw Failure("cannot link the kernels: " + linked.error);
  }
  batch.library = std::move(linked.code);
}

}  // namespace nt
