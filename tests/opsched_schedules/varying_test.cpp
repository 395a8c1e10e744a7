// A kernel for ranges of sizes computes what the interpreter does at each size, and touches nothing past the counts.
#include <gtest/gtest.h>

#include "api/network.hpp"
#include "tests/opsched_schedules/check_schedules.hpp"
#include "tests/opsched_schedules/narrow_graph.hpp"

namespace nt::testing {
namespace {

class VaryingGraphs : public ::testing::TestWithParam<Family> {};

TEST_P(VaryingGraphs, RandomLegalSchedulesAgreeWithTheInterpreter) {
  Builder builder;
  const std::vector<Target> targets = runnable_targets(builder);
  for (int seed = first_seed(); seed < seed_count(2) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    const Target& target = targets[seed % targets.size()];
    const Partition parts = partition(random_varying_graph(GetParam(), random));
    for (const WeightedTask& entry : parts.tasks) {
      if (!varies(entry.task)) continue;
      std::vector<Inputs> runs;
      for (const auto& sizes : sample_sizes(parts.graph, random)) {
        runs.push_back(random_inputs(entry.task, sizes, random));
      }
      check_runs(builder, entry.task, target, sample_schedules(ScheduleSpace(entry.task, target), random), runs);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Families, VaryingGraphs, ::testing::ValuesIn(varying_families),
                         [](const auto& info) { return to_string(info.param); });

class VaryingNarrowGraphs : public ::testing::TestWithParam<NarrowFamily> {};

TEST_P(VaryingNarrowGraphs, RandomLegalSchedulesAgreeWithTheInterpreter) {
  Builder builder;
  const std::vector<Target> targets = narrow_targets(builder);
  for (int seed = first_seed(); seed < seed_count(3) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    const Target& target = targets[seed % targets.size()];
    const NarrowCase network = random_narrow_case(GetParam(), random, Sizes::varying);
    for (const auto& [task, runs] : varying_calls(network, facts_of(target), random)) {
      check_runs(builder, task, target, sample_schedules(ScheduleSpace(task, target), random), runs);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Families, VaryingNarrowGraphs, ::testing::ValuesIn(narrow_families),
                         [](const auto& info) { return to_string(info.param); });

}  // namespace
}  // namespace nt::testing
