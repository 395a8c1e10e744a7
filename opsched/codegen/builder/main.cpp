// nettune-builder: the one process that holds LLVM, lld and NVRTC.
#include <optional>

#include "graph/base/error.hpp"
#include "opsched/codegen/protocol.hpp"
#include "opsched/cpu/llvm/backend.hpp"
#include "opsched/gpu/source/backend.hpp"
#include "opsched/process/serve.hpp"
#include "opsched/space/space.hpp"

namespace nt {
namespace {

class BuildService {
 public:
  BuilderReply answer(const BuilderRequest& request) {
    try {
      switch (request.action) {
        case BuilderRequest::Action::describe_target: return {.target = describe(request.target)};
        case BuilderRequest::Action::object: return generate(request, CodeForm::object);
        case BuilderRequest::Action::source: return generate(request, CodeForm::source);
        case BuilderRequest::Action::assembly: return generate(request, CodeForm::assembly);
        case BuilderRequest::Action::link: return link(request.objects);
      }
      return {.error = "unknown request"};
    } catch (const InputError& error) {
      return {.error = error.what(), .bad_input = true};
    } catch (const std::exception& error) {
      return {.error = error.what()};
    }
  }

 private:
  static Target describe(const Target& wanted) {
    if (wanted.gpu()) {
      return {wanted.name,
              gpu::describe_cuda_target(wanted.name.substr(wanted.name.find(':') + 1), wanted.gpu()->precision)};
    }
    cpu::Target device = cpu::describe_target(wanted.name);
    device.rounds_to_bfloat16 = wanted.cpu()->rounds_to_bfloat16;
    if (device.rounds_to_bfloat16 && !device.has("avx512bf16") && !device.has("bf16")) {
      throw InputError("--precision bf16 needs a CPU with bfloat16 products, and cpu:" + device.model +
                       " has none\n  leave it out, or choose a --target such as cpu:znver4, cpu:sapphirerapids or "
                       "cpu:neoverse-v1");
    }
    return {"cpu:" + device.model, device};
  }

  static BuilderReply link(const std::vector<std::string>& objects) {
    cpu::Linked linked = cpu::link_library(objects);
    return {.error = linked.library.empty() ? "link failed: " + linked.error : "",
            .must_restart = !linked.can_link_again,
            .code = std::move(linked.library)};
  }

  BuilderReply generate(const BuilderRequest& request, CodeForm form) {
    if (std::string subject = encode({.target = request.target, .task = request.task}).json; subject != subject_) {
      subject_.clear();
      space_.emplace(deserialize_task(request.task), request.target);
      subject_ = std::move(subject);
    }
    const std::variant<Plan, Refusal> plan = space_->plan(request.schedule);
    if (const auto* refusal = std::get_if<Refusal>(&plan)) return {.error = "schedule refused: " + refusal->reason};
    const auto& family = std::get<Plan>(plan).family;
    const Target& target = request.target;
    KernelCode kernel = target.gpu() ? gpu::generate(std::get<gpu::Plan>(family), *target.gpu(), request.symbol, form)
                                     : cpu::generate(std::get<cpu::Plan>(family), *target.cpu(), request.symbol, form);
    return {.kernel = kernel.info,
            .fingerprint = kernel.fingerprint,
            .code = std::move(kernel.code),
            .spilled_bytes = kernel.spilled_bytes};
  }

  /// Requests come in runs for one task, whose analysis is kept.
  std::string subject_;
  std::optional<ScheduleSpace> space_;
};

}  // namespace
}  // namespace nt

int main() {
  nt::BuildService service;
  return nt::serve(
      nt::builder_program, [] { return std::string("{}"); },
      [&](const nt::Message& request) { return encode(service.answer(nt::decode_builder_request(request))); });
}
