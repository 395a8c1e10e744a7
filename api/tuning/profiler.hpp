// Times each call of a network while the whole of it runs in this process.
#pragma once

#include "api/network.hpp"
#include "api/runner.hpp"
#include "api/tuning/statistics.hpp"

namespace nt {

class Profiler {
 public:
  /// Writes and loads a model. Throws InputError if no valid inputs can be generated.
  Profiler(const nettune::Network::State& network, const Partition& partition, const Kernels& kernels);

  /// Runs one variant's steps at its sizes, after warming the caches. The calls of other variants get no time.
  CallTimes time(int variant);

 private:
  std::optional<LocalRunner> runner_;
  std::optional<NamedSizes> sizes_;  ///< Of the present inputs.
  double latest_ms_ = 0;
};

}  // namespace nt
