#include "api/tools/upkeep.hpp"

#include "models/models.hpp"
#include "opsched/log/merge.hpp"
#include "opsched/measure/self_test.hpp"
#include "runtime/version.hpp"

namespace nt {

Diagnosis diagnose(const nettune::CompileOptions& options, const std::string& worker) {
  MeasurerOptions wanted{.target = options.target, .threads = options.threads, .precision = options.precision};
  if (!worker.empty()) wanted.workers = {Command::in_shell(worker)};
  const std::unique_ptr<Measurer> measurer = make_measurer(wanted);
  self_test(*measurer);
  std::vector<FoundGpu> gpus;
  for (const runtime::GpuInfo& gpu : measurer->gpus())
    gpus.push_back({gpu.index, gpu.name, gpu.architecture, gpu.multiprocessors, gpu.is_cpu ? "cpu" : "gpu"});
  const Target& target = measurer->target();
  const Setting& setting = measurer->setting();
  const int workers = measurer->capacity().workers;
  return {runtime::version(),
          target.name,
          target.features(),
          setting.device,
          setting.threads,
          setting.precision,
          gpus,
          workers};
}

std::vector<BuiltinNetwork> builtin_networks() {
  std::vector<BuiltinNetwork> networks;
  for (const BuiltinModel& model : builtin_models())
    networks.push_back(
        {std::string(model.name), std::string(model.description), {model.dims.begin(), model.dims.end()}});
  return networks;
}

RewrittenLog rewrite_logs(const std::vector<std::string>& logs, const std::string& output, bool only_best) {
  const MergedLog merged = merge_logs(logs, output, only_best ? Keep::bests : Keep::all);
  return {merged.tasks, merged.trials, merged.warnings};
}

}  // namespace nt
