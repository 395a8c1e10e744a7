#include "api/tuning/network_timing.hpp"

#include <algorithm>
#include <cmath>

#include "opsched/measure/wire/median.hpp"

namespace nt {
namespace {

/// Smaller differences than these arise even between two loads of one model, from where they lie in memory.
constexpr double least_loss_factor = 1.05, least_loss_ms = 0.01;
/// The accepted chance of calling a network slower when it is equally fast. It must lose 15 pairs of 20, or all of 6.
constexpr double most_false_alarms = 0.025;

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

Sampler NetworkTiming::sampler(Runner& runner, const Series& series) const {
  const auto new_sizes = series_.size() > 1 ? std::optional(series.sizes) : std::nullopt;
  return {runner, series.latest_ms, new_sizes, &runner == tuned_.get()};
}

void NetworkTiming::run_pair() {
  for (Series& series : series_) {
    const bool defaults_first = defaults_ && series.whole.times.size() % 2 == 1;
    Sampler::Sample defaults = defaults_first ? sampler(*defaults_, series).take() : Sampler::Sample();
    const Sampler::Sample tuned = sampler(*tuned_, series).take();
    if (!tuned_->is_on_gpu()) series.profiles.push_back(tuned.calls);
    if (defaults_ && !defaults_first) defaults = sampler(*defaults_, series).take();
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
  double ms = 0;
  for (const Series& series : series_) {
    const int runs = sampler(*tuned_, series).runs() + (defaults_ ? sampler(*defaults_, series).runs() : 0);
    ms += runs * series.latest_ms;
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
