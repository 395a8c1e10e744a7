// An estimate of the bytes that a stage's loops bring into a cache.
#pragma once

#include <map>
#include <vector>

#include "opsched/cpu/plan/plan.hpp"

namespace nt::cpu {

constexpr double line_bytes = 64;

class Footprints {
 public:
  /// `region` is the extent computed along each axis.
  Footprints(const StagePlan& stage, const std::vector<int64_t>& region);

  /// Bytes touched inside the first `depth` loops.
  double total(size_t depth) const;
  double bytes(int tensor) const { return touched_.at(tensor).bytes[0]; }
  double trips(size_t depth) const { return trips_[depth]; }
  /// By tensor id: the bytes fetched in computing the region once, starting from a cold cache of this size.
  /// Each separate run of memory counts `run_bytes` more.
  std::map<int, double> traffic(double cache_bytes, double run_bytes = 0) const;
  /// Whether the tensor's elements change along the stage's loop at this depth.
  bool moves(int tensor, size_t depth) const { return touched_.at(tensor).moves[depth]; }

 private:
  struct Touched {
    std::vector<double> bytes;  ///< By depth, from outside all loops to one tile.
    std::vector<double> run;    ///< Of those, the bytes that lie in one piece.
    std::vector<bool> moves;
  };
  std::map<int, Touched> touched_;
  std::vector<double> trips_;  ///< Fractional, so that tails count for what they are.
};

}  // namespace nt::cpu
