#include "api/tuning/network_timing.hpp"

#include <algorithm>
#include <cmath>

#include "api/tuning/profiler.hpp"
#include "opsched/measure/wire/median.hpp"

namespace nt {
namespace {

/// After other work, a network needs a few runs to fill the caches again. That matters most for short networks.
constexpr double warming_ms = 30;
constexpr int most_warming_runs = 4;
/// Smaller differences than these arise even between two loads of one model, from where they lie in memory.
constexpr double least_loss_factor = 1.05, least_loss_ms = 0.01;
/// The accepted chance of calling a network slower when it is equally fast. It must lose 15 pairs of 20, or all of 6.
constexpr double most_false_alarms = 0.025;

/// Where steps take this long on average, reading the clock around each costs a run about half a percent.
constexpr double least_profiled_step_ms = 0.01;

/// Whether a run that times its steps takes no longer than any other. A loop's steps may run any number of times.
bool is_free_to_profile(const runtime::Manifest& manifest, double run_ms) {
  const auto steps = static_cast<double>(manifest.steps.size()) / static_cast<double>(manifest.variant_count());
  return run_ms >= steps * least_profiled_step_ms &&
         std::ranges::none_of(manifest.steps, [](const runtime::Step& step) { return step.control.has_value(); });
}

/// The chance that, of two equally fast networks, the tuned one loses at least `lost` of the pairs.
double chance_of_losing(int64_t lost, int64_t pairs) {
  double chance = 0, exactly = std::pow(0.5, pairs);
  for (int64_t count = pairs; count >= lost; --count) {
    chance += exactly;
    exactly *= static_cast<double>(count) / static_cast<double>(pairs - count + 1);
  }
  return chance;
}

}  // namespace

int warming_runs(double run_ms) { return static_cast<int>(std::min<double>(warming_ms / run_ms, most_warming_runs)); }

double warmed_run_ms(double run_ms) { return run_ms > 0 ? (warming_runs(run_ms) + 1) * run_ms : 0; }

bool is_clearly_slower(double tuned_ms, const std::vector<double>& speedups) {
  const double default_ms = tuned_ms * median(speedups);
  const auto lost = std::ranges::count_if(speedups, [](double speedup) { return speedup < 1; });
  return tuned_ms > std::max(default_ms * least_loss_factor, default_ms + least_loss_ms) &&
         chance_of_losing(lost, std::ssize(speedups)) <= most_false_alarms;
}

NetworkTiming::NetworkTiming(const std::string& tuned, int threads, const Host& host)
    : tuned_(make_runner(tuned, threads, host)), series_(tuned_->manifest().variant_count()) {
  const runtime::Manifest& manifest = tuned_->manifest();
  for (size_t i = 0; i < series_.size(); ++i) {
    for (size_t d = 0; d < manifest.dimensions.size(); ++d)
      series_[i].sizes[manifest.dimensions[d].name] = manifest.variants[i].sizes[d];
    series_[i].latest_ms = tuned_->generate_inputs(series_[i].sizes);
  }
}

void NetworkTiming::load_defaults(const std::string& path, const Host& host) {
  std::unique_ptr<Runner> defaults = make_runner(path, tuned_->threads(), host);
  defaults->generate_inputs(series_[0].sizes);
  defaults_ = std::move(defaults);
}

NetworkTiming::Sample NetworkTiming::time(Runner& runner, const Series& series) const {
  if (series_.size() > 1) runner.generate_inputs(series.sizes);
  for (int run = 0; run < warming_runs(series.latest_ms); ++run) runner.run({});
  if (runner.is_on_gpu()) return {runner.run({}), runner.time_kernels()};
  // Steps that are timed in the very run that is measured add up to it, however the machine's speed changes.
  std::vector<double> step_ms(runner.manifest().steps.size());
  const bool is_one_run = is_free_to_profile(runner.manifest(), series.latest_ms);
  const double whole_ms = runner.run(is_one_run ? step_ms : std::span<double>());
  if (!is_one_run && &runner == tuned_.get()) runner.run(step_ms);
  return {whole_ms, 0, call_times(runner.manifest(), step_ms)};
}

void NetworkTiming::run_pair() {
  for (Series& series : series_) {
    const bool defaults_first = defaults_ && series.whole.times.size() % 2 == 1;
    Sample defaults = defaults_first ? time(*defaults_, series) : Sample();
    const Sample tuned = time(*tuned_, series);
    if (!tuned_->is_on_gpu()) series.profiles.push_back(tuned.calls);
    if (defaults_ && !defaults_first) defaults = time(*defaults_, series);
    const auto add = [&](Pairs& pairs, double tuned_ms, double default_ms) {
      pairs.times.push_back(tuned_ms);
      // A network may have no kernel at all, and then takes no time on the device.
      if (defaults_) pairs.ratios.push_back(tuned_ms > 0 ? default_ms / tuned_ms : 1);
    };
    series.latest_ms = tuned.whole_ms;
    add(series.whole, tuned.whole_ms, defaults.whole_ms);
    if (tuned_->is_on_gpu()) add(series.device, tuned.device_ms, defaults.device_ms);
  }
}

double NetworkTiming::next_pair_ms() const {
  const int networks = defaults_ ? 2 : 1;
  double ms = 0;
  for (const Series& series : series_) {
    // As in `time`: one run after new inputs, and one that times kernels or steps where the measured run cannot.
    const int profiling_runs =
        tuned_->is_on_gpu() ? networks : !is_free_to_profile(tuned_->manifest(), series.latest_ms);
    const int further_runs = (series_.size() > 1 ? networks : 0) + profiling_runs;
    ms += networks * warmed_run_ms(series.latest_ms) + further_runs * series.latest_ms;
  }
  return ms;
}

std::map<std::string, double> NetworkTiming::task_totals() const {
  const runtime::Manifest& manifest = tuned_->manifest();
  std::map<std::string, double> totals;
  for (const Series& series : series_) {
    if (series.profiles.empty()) continue;
    const CallTimes usual = usual_run(series.profiles);
    auto ms = usual.begin();
    for (const runtime::Step& step : manifest.steps) {
      if (!step.control) totals[manifest.tasks[step.task].key] += *ms++;
    }
  }
  return totals;
}

double NetworkTiming::Pairs::tuned_ms() const { return median(times); }

std::optional<double> NetworkTiming::Pairs::default_ms() const {
  return ratios.empty() ? std::nullopt : std::optional(tuned_ms() * median(ratios));
}

bool NetworkTiming::tuned_is_slower() const {
  return defaults_ && std::ranges::any_of(series_, [](const Series& one) {
           return is_clearly_slower(one.whole.tuned_ms(), one.whole.ratios);
         });
}

}  // namespace nt
