// Takes one time of a whole network and of its parts, and says beforehand how many runs that costs.
#pragma once

#include <optional>

#include "api/runner.hpp"
#include "api/tuning/statistics.hpp"

namespace nt {

/// The milliseconds that one timed run takes, with the untimed runs that warm the caches before it.
double warmed_run_ms(double run_ms);

class Sampler {
 public:
  struct Sample {
    double whole_ms = 0;
    double device_ms = 0;  ///< Of a GPU's kernels alone.
    CallTimes calls;       ///< Of a CPU's steps, if they were wanted.
  };

  /// How the times of the parts are found. The last two need a run of their own.
  enum class Parts { none, steps_within, steps_apart, kernels };

  /// A run is expected to take `run_ms`. With `new_sizes`, inputs of those sizes are generated first.
  Sampler(Runner& runner, double run_ms, std::optional<NamedSizes> new_sizes, Parts parts);
  /// Times the parts in a way that does not slow the measured run.
  Sampler(Runner& runner, double run_ms, std::optional<NamedSizes> new_sizes, bool wants_calls);

  /// How many runs `take` makes.
  int runs() const;
  Sample take() const;

 private:
  Runner& runner_;
  std::optional<NamedSizes> new_sizes_;
  int warming_runs_;
  Parts parts_;
};

}  // namespace nt
