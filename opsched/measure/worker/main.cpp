// nettune-worker: runs candidates and whole models, with nothing but the runtime that a deployed model has.
#include <optional>

#include "opsched/measure/worker/gpu_trial.hpp"
#include "opsched/measure/worker/models.hpp"
#include "opsched/measure/worker/trial.hpp"
#include "opsched/process/serve.hpp"

int main() {
  using namespace nt;
  std::optional<TrialRunner> trials;
  std::optional<GpuTrialRunner> gpu_trials;
  ModelRunner models;
  return serve(
      worker_program, [] { return encode(this_cpu()); },
      [&](Message message) {
        if (is_model_request(message)) return encode(models.answer(decode_model_request(std::move(message))));
        const WorkerRequest request = decode_worker_request(std::move(message));
        if (!request.gpu_target.empty()) gpu_trials.emplace();
        if (gpu_trials) return encode(gpu_trials->answer(request));
        if (!trials) trials.emplace(request.threads);
        return encode(trials->answer(request));
      });
}
