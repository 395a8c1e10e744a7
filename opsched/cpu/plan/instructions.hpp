// An estimate of the instructions in a stage's register tiles, and of the cycles that they take with data in cache.
#pragma once

#include "opsched/cpu/plan/plan.hpp"

namespace nt::cpu {

/// Totals over one region.
struct InstructionCounts {
  double cycles = 0;
  double arithmetic = 0;  ///< Vector or scalar instructions.
  double loads = 0;
  double flops = 0;
  double tiles = 0;
  // Of a full tile.
  double accumulators = 0;
  double reduction_steps = 0;
  double spilled = 0;  ///< Values that do not fit the registers.
};

/// `region` is the extent computed along each axis.
InstructionCounts count_instructions(const Plan& plan, const StagePlan& stage, const std::vector<int64_t>& region,
                                     const Target& target);

}  // namespace nt::cpu
