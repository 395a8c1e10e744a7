// Times a tuned network in turns with the same network on default schedules.
#pragma once

#include <optional>

#include "api/tuning/sampler.hpp"

namespace nt {

/// Whether the tuned network lost by more than the timings' noise. A speedup is one pair's default time / tuned time.
bool is_clearly_slower(double tuned_ms, const std::vector<double>& speedups);

class NetworkTiming {
 public:
  /// Loads the model file, and runs it once at each typical size. Throws InputError if no valid inputs can be
  /// generated.
  NetworkTiming(const std::string& tuned, int threads, const Host& host);
  /// The same for the network on default schedules, before the first pair. Without it a pair has only one run.
  void load_defaults(const std::string& path, const Host& host);

  /// One run of each at every typical size, in the opposite order from the last time.
  void run_pair();
  /// About how long the next pair will take.
  double next_pair_ms() const;

  /// The times of both networks by one clock.
  struct Pairs {
    std::vector<double> times, ratios;

    double tuned_ms() const;
    /// The tuned time, multiplied by the median of the pairs' ratios. Other load on the host hardly changes those.
    std::optional<double> default_ms() const;
  };

  /// The times at one size.
  struct Series {
    NamedSizes sizes;
    double latest_ms = 0;             ///< Of the tuned network.
    Pairs whole;                      ///< From host memory to host memory.
    Pairs device;                     ///< Of a GPU's kernels alone. It is empty for a CPU.
    std::vector<CallTimes> profiles;  ///< Of the tuned network on a CPU, one for each pair.
  };

  /// One for each typical size, or just one if all sizes are fixed.
  const std::vector<Series>& series() const { return series_; }
  bool tuned_is_slower() const;
  /// By key, the time that each task takes in all, in one run at each typical size. It is empty for a GPU.
  std::map<std::string, double> task_totals() const;

 private:
  Sampler sampler(Runner& runner, const Series& series) const;

  std::unique_ptr<Runner> tuned_, defaults_;
  std::vector<Series> series_;
};

}  // namespace nt
