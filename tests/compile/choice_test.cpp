#include "compile/choice.hpp"

#include "opsched/codegen/builder.hpp"
#include "tests/support/files.hpp"
#include "tests/support/records.hpp"
#include "tests/support/tasks.hpp"

namespace nt::testing {
namespace {

class ChoiceTest : public ::testing::Test {
 protected:
  /// The default with one knob changed.
  std::vector<Schedule> neighbours() const {
    std::vector<Schedule> found;
    for (const SketchSpace& sketch : space.sketches()) {
      if (sketch.sketch != usual.sketch) continue;
      for (const Knob& knob : sketch.knobs) {
        for (const int64_t value : knob.values) {
          Schedule schedule = usual;
          schedule.knobs[knob.name] = value;
          if (schedule != usual && std::holds_alternative<Plan>(space.plan(schedule))) found.push_back(schedule);
        }
      }
    }
    return found;
  }

  /// A ratio of 1 stands for the default, which must be added first.
  Trial& add(const Schedule& schedule, double ratio, const Setting& setting = test_setting) {
    History& history = histories[setting];
    Trial& added = history.trials.emplace_back(trial(new_record_id(), ratio == 1 ? "" : history.trials[0].id));
    added.schedule = schedule;
    if (ratio != 1) history.comparisons.push_back(confirmation(added.id, added.incumbent, ratio));
    return added;
  }

  /// Writes the records that have been added, and reads them back.
  const Log& logged() {
    std::string text;
    const auto write = [&](auto record, const Setting& setting) {
      record.setting = setting;
      text += to_line(record);
    };
    for (const auto& [setting, history] : histories) {
      for (const Trial& record : history.trials) write(record, setting);
      for (const Comparison& record : history.comparisons) write(record, setting);
    }
    return log = read_logs({Folder().write("log", text)});
  }

  Choice choose() { return choose_schedule("key", space, &logged(), test_setting); }

  void expect_fallback(const Choice& choice, std::string_view reason, const std::string& explanation) const {
    ASSERT_TRUE(choice.fallback);
    EXPECT_EQ(to_string(*choice.fallback), reason);
    EXPECT_TRUE(contains(choice.explanation, explanation));
    EXPECT_EQ(choice.schedule, usual);
  }

  ScheduleSpace space{product_task(32, 32, 64).task, Builder().describe_target("cpu:x86-64-v3")};
  Schedule usual = space.default_schedule(test_setting.threads);
  std::map<Setting, History> histories;
  Log log;
};

TEST_F(ChoiceTest, WithoutARecordSaysWhy) {
  expect_fallback(choose_schedule("key", space, nullptr, test_setting), "no-log", "no log");
  expect_fallback(choose(), "not-in-log", "not in the log");
  add(usual, 1, {"cpu:other", "", 2});
  expect_fallback(choose(), "other-target", "tuned only for cpu:other");
}

TEST_F(ChoiceTest, CountsTheFailures) {
  for (const Outcome outcome : {Outcome::wrong_result, Outcome::run_timeout, Outcome::run_timeout})
    add(usual, 1).outcome = outcome;
  expect_fallback(choose(), "all-trials-failed", "all 3 trials failed (2 timed out, 1 gave wrong results)");
}

TEST_F(ChoiceTest, NeverTakesAScheduleSlowerThanAStaleDefault) {
  add({"retired", 1}, 1);
  add(neighbours().at(0), 1.2);
  expect_fallback(choose(), "invalid-schedule", "no longer apply");
}

TEST_F(ChoiceTest, AWinningDefaultCountsAsTuned) {
  add(usual, 1);
  add(neighbours().at(0), 1.1);
  EXPECT_FALSE(choose().fallback);
  EXPECT_EQ(choose().schedule, usual);
}

TEST_F(ChoiceTest, ABestThatDoesNotApplyOrBuildGivesWayToTheNext) {
  const std::vector<Schedule> others = neighbours();
  add(usual, 1);
  add(others.at(0), 0.9);
  add(others.at(1), 0.8);
  add({usual.sketch, usual.version + 1, usual.knobs}, 0.5);
  EXPECT_EQ(choose().schedule, others[1]);
  EXPECT_EQ(choose_schedule("key", space, &log, test_setting, {{others[1], "crashed"}}).schedule, others[0]);
}

TEST_F(ChoiceTest, AScheduleFromBeforeAKnobWasAddedGivesThePlanOfItsDefault) {
  const Schedule older{"contraction", 1, {{"rows", 3}, {"vectors", 2}}};
  add(usual, 1);
  add(older, 0.9);
  Schedule spelled_out = older;
  for (const Knob& knob : space.sketches()[0].knobs)
    spelled_out.knobs[knob.name] = older.knobs.value_or(knob.name, knob.values[0]);
  ASSERT_NE(spelled_out, older);
  EXPECT_FALSE(choose().fallback);
  EXPECT_EQ(to_string(choose().plan), to_string(std::get<Plan>(space.plan(spelled_out))));
}

TEST_F(ChoiceTest, TakesTheNearestThreadCount) {
  const std::vector<WeightedTask> tasks{{.key = "key"}};
  add(usual, 1, {test_setting.target, "", 16});
  EXPECT_EQ(only_thread_count(logged(), tasks, test_setting.target), 16);
  add(usual, 1, {test_setting.target, "", 4});
  EXPECT_EQ(only_thread_count(logged(), tasks, test_setting.target), std::nullopt);
  EXPECT_EQ(choose().threads, 4);
}

}  // namespace
}  // namespace nt::testing
