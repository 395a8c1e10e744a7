#include "api/tuning/profiler.hpp"

#include "api/tuning/sampler.hpp"
#include "api/tuning/scratch_folder.hpp"

namespace nt {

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
  const Sampler::Sample sample = Sampler(*runner_, latest_ms_, std::nullopt, Sampler::Parts::steps_within).take();
  latest_ms_ = sample.whole_ms;
  return sample.calls;
}

}  // namespace nt
