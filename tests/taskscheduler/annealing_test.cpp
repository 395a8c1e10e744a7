#include <gtest/gtest.h>

#include "opsched/search/search.hpp"
#include "tests/support/tasks.hpp"

namespace nt::testing {
namespace {

TEST(Annealing, StepsOneKnobOrMovesAFactorBetweenTwoLevelsOfASplit) {
  const WeightedTask task = product_task(512, 512, 512);
  const Target target{"opencl", gpu::opencl_target({})};
  const ScheduleSpace space(task.task, target);
  const Schedule start = space.default_schedule(1);
  CostModel model;
  Search search(task, target, 1, start, model, {annealing_policy});
  std::set<std::string> splits;
  int steps = 0;
  for (const Schedule& schedule : search.propose(100)) {
    std::vector<Knob> changed = space.sketches()[0].knobs;
    std::erase_if(changed, [&](const Knob& knob) { return schedule.knobs.at(knob.name) == start.knobs.at(knob.name); });
    steps += changed.size() == 1;
    if (changed.size() == 1) continue;
    ASSERT_EQ(changed.size(), 2) << to_string(schedule);
    const auto product = [&](const Schedule& of) {
      return of.knobs.at(changed[0].name) * of.knobs.at(changed[1].name);
    };
    EXPECT_EQ(changed[0].split, changed[1].split) << to_string(schedule);
    EXPECT_EQ(product(schedule), product(start)) << to_string(schedule);
    splits.insert(changed[0].split);
  }
  EXPECT_GT(steps, 0);
  EXPECT_EQ(splits, std::set<std::string>({"columns", "depth", "rows"}));
}

}  // namespace
}  // namespace nt::testing
