// Times a tuned network in turns with the same network on default schedules.
#pragma once

#include "api/runner.hpp"

namespace nt {

/// What one pair of runs takes, with its warming.
double pair_ms(double run_ms);
/// Whether the tuned network lost by more than the timings' noise. A speedup is one pair's default time / tuned time.
bool is_clearly_slower(double tuned_ms, const std::vector<double>& speedups);

class NetworkTiming {
 public:
  /// Loads both model files, and runs each once. Throws InputError if no valid inputs can be generated.
  NetworkTiming(const std::string& tuned, const std::string& defaults, int threads, const Host& host);

  /// One run of each, in the opposite order from the last time.
  void run_pair();
  /// About how long the next pair will take.
  double next_pair_ms() const { return pair_ms(latest_ms_); }
  double tuned_ms() const;
  /// By the median of the pairs' ratios, which the host's slow spells do not disturb.
  double default_ms() const;
  bool tuned_is_slower() const { return is_clearly_slower(tuned_ms(), ratios_); }

 private:
  Runner tuned_, defaults_;
  double latest_ms_ = 0;  ///< The mean of the two networks' latest runs.
  std::vector<double> times_, ratios_;
};

}  // namespace nt
