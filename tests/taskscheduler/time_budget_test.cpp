#include "taskscheduler/time_budget.hpp"

#include <gtest/gtest.h>

#include <algorithm>

namespace nt {
namespace {

/// A run on a scripted clock: a search for as long as it may, compiling, and the final timings.
struct ScriptedRun {
  std::optional<double> seconds;
  double compiling = 0, pair = 0, task = 0;
  double slowdown = 1;  ///< Of the final timings, against what is expected of them.
  size_t interrupt_after = 1000;

  double searched = 0, now = 0;
  std::string order;  ///< "t" for a task's timing, and "p" for a pair.

  ScriptedRun played() {
    const int tasks = 9;
    TimeBudget budget(seconds, [&] { return now; });
    budget.expect({compiling + pair, (most_network_pairs - 1) * pair + tasks * task});
    searched = seconds ? budget.for_search() : 0;
    now = searched + compiling;
    budget.expect({});
    const auto timing = [&](char mark, double cost) {
      return FinalTiming{[=] { return cost; },
                         [=, this] {
                           order += mark;
                           now += cost * slowdown;
                         }};
    };
    take_final_timings(
        std::vector(tasks, timing('t', task)), timing('p', pair), [&] { return budget.spare(); },
        [&] { return order.size() >= interrupt_after; });
    return *this;
  }
};

TEST(TimeBudget, WithTimeEnoughTwentyPairsAreSpreadBetweenAllTheTasks) {
  for (const std::optional<double> seconds : {std::optional<double>(), {600}}) {
    const ScriptedRun run = ScriptedRun{seconds, 2, 1, 1}.played();
    EXPECT_EQ(run.order, "tpptpptpptpptpptpptpptpptpppp");
    EXPECT_EQ(run.searched, seconds ? 600 - 2 - 20 - 9 : 0);
  }
}

TEST(TimeBudget, IsKeptUnlessTheEssentialsAloneOverrunIt) {
  for (const double seconds : {0, 1, 15, 60, 600}) {
    for (const double pair : {0.0, 0.01, 0.3, 3.0, 30.0, 300.0}) {
      for (const double task : {0.0, 0.06, 2.0, 20.0}) {
        const ScriptedRun run = ScriptedRun{seconds, 2, pair, task}.played();
        SCOPED_TRACE(::testing::Message() << seconds << " s, pair " << pair << ", task " << task << ": " << run.order);
        EXPECT_GE(run.searched, seconds / 4);
        EXPECT_GE(std::ranges::count(run.order, 'p'), 1);
        EXPECT_LE(run.now, std::max(1.1 * seconds, seconds / 4 + 2 + pair));
      }
    }
  }
}

TEST(TimeBudget, ShortTimeIsSharedBetweenPairsAndTasks) {
  const ScriptedRun run = ScriptedRun{20, 0, 1, 1}.played();
  EXPECT_EQ(std::ranges::count(run.order, 'p'), 4);
  EXPECT_EQ(std::ranges::count(run.order, 't'), 5);
}

TEST(TimeBudget, TimingsThatAreSlowerThanExpectedAreCutShort) {
  EXPECT_LE((ScriptedRun{100, 2, 1, 1, 3}.played().now), 110);
}

TEST(TimeBudget, AnInterruptEndsTheFinalTimings) {
  EXPECT_EQ((ScriptedRun{.pair = 1, .task = 1, .interrupt_after = 2}.played().order), "tp");
}

}  // namespace
}  // namespace nt
