// nettune-worker: runs candidates and whole models, with nothing but the runtime that a deployed model has.
#include <optional>

#include "opsched/measure/worker/cpu_bench.hpp"
#include "opsched/measure/worker/gpu_bench.hpp"
#include "opsched/measure/worker/models.hpp"
#include "opsched/measure/worker/trial.hpp"
#include "opsched/process/serve.hpp"
#include "runtime/cpu/machine.hpp"
#include "runtime/error.hpp"

int main() {
  using namespace nt;
  try {
    runtime::enable_matrix_tiles(runtime::cpu_features());
  } catch (const runtime::Error&) {  // NOLINT(bugprone-empty-catch)
    // The candidates that use AMX are then logged as crashes, and all others run.
  }
  std::optional<TrialRunner<CpuBench>> trials;
  std::optional<TrialRunner<GpuBench>> gpu_trials;
  ModelRunner models;
  return serve(
      worker_program, [] { return encode(this_cpu()); },
      [&](Message message) {
        if (is_model_request(message)) return encode(models.answer(decode_model_request(std::move(message))));
        const WorkerRequest request = decode_worker_request(std::move(message));
        return encode(reply_to([&] {
          if (!request.gpu_target.empty()) {
            gpu_trials.emplace(request).answer(request);
            return WorkerReply{.device = gpu_trials->bench().device()};
          }
          if (gpu_trials) return gpu_trials->answer(request);
          return (trials ? *trials : trials.emplace(request)).answer(request);
        }));
      });
}
