#include <algorithm>
#include <random>

#include "graph/base/error.hpp"
#include "opsched/measure/self_test.hpp"
#include "opsched/measure/test_data.hpp"
#include "opsched/space/space.hpp"
#include "runtime/cpu/machine.hpp"
#include "tests/support/files.hpp"
#include "tests/support/tasks.hpp"

namespace nt::testing {
namespace {

std::vector<Schedule> legal_schedules(const ScheduleSpace& space, size_t count) {
  std::mt19937 random;
  std::set<Schedule> found;
  while (found.size() < count) {
    const SketchSpace& sketch = space.sketches()[random() % space.sketches().size()];
    Schedule schedule{sketch.sketch, sketch.version};
    for (const Knob& knob : sketch.knobs) schedule.knobs[knob.name] = knob.values[random() % knob.values.size()];
    if (std::holds_alternative<Plan>(space.plan(schedule))) found.insert(schedule);
  }
  return {found.begin(), found.end()};
}

/// table[scale × index] / sqrt(x).
WeightedTask lookup_task(int64_t scale) {
  const Tensor table{0, DType::f32, {7}}, index{1, DType::i64, {300}}, x{2, DType::f32, {300}};
  return task_of({{table, true}, {index}, {x}}, {300}, [&](const Indices& i) {
    return load(table, {lookup(load(index, i) * integer_constant(DType::i64, scale), 7)}) /
           apply(Op::sqrt, {load(x, i)});
  });
}

TEST(TestData, SuitsHowEachInputIsUsed) {
  const Task task = lookup_task(1).task;
  const std::vector<Array> inputs = generate_inputs(task, input_recipes(task, false));
  EXPECT_LT(std::ranges::min(inputs[0].reals()), 0);
  EXPECT_EQ(std::ranges::min(inputs[1].integers()), 0);
  EXPECT_EQ(std::ranges::max(inputs[1].integers()), 6);
  EXPECT_GT(std::ranges::min(inputs[2].reals()), 0);
}

TEST(TestData, EveryFloatTypeGetsTheSameValues) {
  const auto values = [](DType type) {
    Array array(type, {200});
    generate({type_code(type), 200, 1, 8, 64, -14, true}, array.mutable_data());
    return array.reals();
  };
  for (const DType type : {DType::f64, DType::f16, DType::bf16}) EXPECT_EQ(values(type), values(DType::f32));
}

TEST(TestData, SamplesIncludeEveryCorner) {
  const std::vector<int64_t> positions = sample_positions({100, 100});
  for (const int64_t corner : {0, 99, 9900, 9999}) EXPECT_TRUE(std::ranges::binary_search(positions, corner));
}

TEST(TestData, WithNoTimeAFewSamplesAreStillTakenFromEndToEnd) {
  const Task task = lookup_task(1).task;
  const std::vector<Array> inputs = generate_inputs(task, input_recipes(task, false));
  const Samples few = interpret_samples(task, inputs, Seconds(0)), all = interpret_samples(task, inputs, Seconds(1e6));
  EXPECT_EQ(few.positions, (std::vector<int64_t>{0, 42, 85, 128, 170, 213, 256, 299}));
  ASSERT_EQ(all.positions.size(), 300);
  EXPECT_EQ(few.values.substr(4, 4), all.values.substr(168, 4));
}

TEST(Measurer, MeasuresABatchSkipsDuplicatesAndNamesARefusal) {
  const auto measurer = make_measurer({.threads = 2, .weight_bytes = 1 << 20, .timeout = Seconds(120)});
  self_test(*measurer);
  const WeightedTask task = product_task(29, 67, 53);
  const ScheduleSpace space(task.task, measurer->target());
  const Measurement baseline = measurer->measure_default(task);
  ASSERT_EQ(baseline.outcome, Outcome::ok) << baseline.error;

  std::vector<Schedule> schedules = legal_schedules(space, 6);
  schedules.insert(schedules.end(), {schedules[0], space.default_schedule(2), {"absent", 1}});
  const std::vector<Measurement> results =
      measurer->measure(task, schedules, space.default_schedule(2), {baseline.fingerprint});
  ASSERT_EQ(results.size(), 9);
  for (int i = 0; i < 6; ++i) {
    EXPECT_EQ(results[i].outcome, Outcome::ok) << to_string(schedules[i]) << ": " << results[i].error;
    EXPECT_TRUE(results[i].duplicate || results[i].timing.incumbent_ms > 0);
  }
  EXPECT_TRUE(results[6].duplicate && results[7].duplicate);
  EXPECT_EQ(results[8].outcome, Outcome::build_error);
  EXPECT_GE(measurer->compare(task, schedules[0], schedules[1], Comparison::Kind::confirmation).timing.pairs, 11);
}

TEST(Measurer, FindsValidIndicesEvenBehindArithmetic) {
  const auto measurer = make_measurer({.timeout = Seconds(120)});
  for (const int64_t scale : {1, 5}) {
    const Measurement result = measurer->measure_default(lookup_task(scale));
    EXPECT_EQ(result.outcome, Outcome::ok) << result.error;
  }
}

TEST(Measurer, RefusesATargetThatTheWorkerCannotRun) {
  const std::string foreign = runtime::cpu_architecture() == "x86_64" ? "cpu:neoverse-n1" : "cpu:x86-64-v3";
  EXPECT_TRUE(contains(message_of<Failure>([&] { make_measurer({.target = foreign}); }), "cannot run on"));
}

}  // namespace
}  // namespace nt::testing
