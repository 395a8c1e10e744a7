#include "api/tuning/sampler.hpp"

#include <algorithm>

namespace nt {
namespace {

/// After other work, a network needs a few runs to fill the caches again. That matters most for short networks.
constexpr double warming_ms = 30;
constexpr int most_warming_runs = 4;
/// Where steps take this long on average, reading the clock around each costs a run about half a percent.
constexpr double least_profiled_step_ms = 0.01;

/// Whether a run that times its steps takes no longer than any other. A loop's steps may run any number of times.
bool is_free_to_profile(const runtime::Manifest& manifest, double run_ms) {
  const auto steps = static_cast<double>(manifest.steps.size()) / static_cast<double>(manifest.variant_count());
  return run_ms >= steps * least_profiled_step_ms &&
         std::ranges::none_of(manifest.steps, [](const runtime::Step& step) { return step.control.has_value(); });
}

Sampler::Parts choose_parts(const Runner& runner, double run_ms, bool wants_calls) {
  if (runner.is_on_gpu()) return Sampler::Parts::kernels;
  // Steps that are timed in the very run that is measured add up to it, however the machine's speed changes.
  if (is_free_to_profile(runner.manifest(), run_ms)) return Sampler::Parts::steps_within;
  return wants_calls ? Sampler::Parts::steps_apart : Sampler::Parts::none;
}

int warming_runs(double run_ms) { return static_cast<int>(std::min<double>(warming_ms / run_ms, most_warming_runs)); }

/// Picks the calls' times out of the steps', which include those of loops, branches and routines.
CallTimes call_times(const runtime::Manifest& manifest, const std::vector<double>& step_ms) {
  CallTimes times;
  for (size_t step = 0; step < step_ms.size(); ++step) {
    if (!manifest.steps[step].control) times.push_back(step_ms[step]);
  }
  return times;
}

}  // namespace

double warmed_run_ms(double run_ms) { return run_ms > 0 ? (warming_runs(run_ms) + 1) * run_ms : 0; }

Sampler::Sampler(Runner& runner, double run_ms, std::optional<NamedSizes> new_sizes, Parts parts)
    : runner_(runner), new_sizes_(std::move(new_sizes)), warming_runs_(warming_runs(run_ms)), parts_(parts) {}

Sampler::Sampler(Runner& runner, double run_ms, std::optional<NamedSizes> new_sizes, bool wants_calls)
    : Sampler(runner, run_ms, std::move(new_sizes), choose_parts(runner, run_ms, wants_calls)) {}

int Sampler::runs() const {
  return (new_sizes_ ? 1 : 0) + warming_runs_ + (parts_ == Parts::steps_apart || parts_ == Parts::kernels ? 2 : 1);
}

Sampler::Sample Sampler::take() const {
  if (new_sizes_) runner_.generate_inputs(*new_sizes_);
  for (int run = 0; run < warming_runs_; ++run) runner_.run({});
  if (parts_ == Parts::kernels) return {runner_.run({}), runner_.time_kernels()};
  std::vector<double> step_ms(runner_.manifest().steps.size());
  const double whole_ms = runner_.run(parts_ == Parts::steps_within ? step_ms : std::span<double>());
  if (parts_ == Parts::steps_apart) runner_.run(step_ms);
  return {whole_ms, 0, call_times(runner_.manifest(), step_ms)};
}

}  // namespace nt
