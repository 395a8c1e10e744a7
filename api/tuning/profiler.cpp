#include "api/tuning/profiler.hpp"

#include "api/tuning/sampler.hpp"
#include "api/tuning/scratch_folder.hpp"

namespace nt {

CallTimes call_times(const runtime::Manifest& manifest, const std::vector<double>& step_ms) {
  CallTimes times;
  for (size_t step = 0; step < step_ms.size(); ++step) {
    if (!manifest.steps[step].control) times.push_back(step_ms[step]);
  }
  return times;
}

Profiler::Profiler(const nettune::Network::State& network, const Partition& partition, const Kernels& kernels) {
  const ScratchFolder folder;
  write_network(network, partition, kernels, folder / "profiled.ntm");
  runner_.emplace(folder / "profiled.ntm", kernels.threads);
}

CallTimes Profiler::time(int variant) {
  const runtime::Manifest& manifest = runner_->manifest();
  const NamedSizes sizes =
      manifest.variants.empty() ? NamedSizes() : name_sizes(manifest, manifest.variants[variant].sizes);
  runner_->context().hold_variant(variant);
  if (sizes_ != sizes) latest_ms_ = runner_->generate_inputs(sizes);
  sizes_ = sizes;
  for (int run = 0; run < warming_runs(latest_ms_); ++run) runner_->run({});
  std::vector<double> step_ms(manifest.steps.size());
  latest_ms_ = runner_->run(step_ms);
  return call_times(manifest, step_ms);
}

}  // namespace nt
