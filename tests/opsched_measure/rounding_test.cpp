#include "opsched/measure/rounding.hpp"

#include <gtest/gtest.h>

#include "opsched/measure/measurer.hpp"
#include "opsched/measure/test_data.hpp"
#include "tests/support/schedules.hpp"
#include "tests/support/tasks.hpp"

namespace nt::testing {
namespace {

Expr quantised(const Expr& value, double scale) {
  return cast(DType::i32, apply(Op::round, {value / constant_like(value, scale)}) + constant_like(value, 3));
}

/// Of the test data's sixty-fourths, 16 and 48 make 2.5 and 7.5 tenths.
WeightedTask tenths_task() {
  const Tensor x{0, DType::f32, {4000}};
  return task_of({{x}}, x.shape, [&](const Indices& i) { return quantised(load(x, i), 0.1); });
}

class Rounding : public ::testing::Test {
 protected:
  /// Whether an output is excused that `change` has made of the interpreter's. It is given the position, and whether
  /// the value there is a tie.
  bool excuses(const std::function<int(int64_t, bool)>& change) {
    const Array expected = interpret(task, {x});
    Array actual(DType::i32, expected.shape());
    for (int64_t i = 0; i < x.size(); ++i) {
      const bool is_tie = std::fabs(x.real(i)) == 0.25 || std::fabs(x.real(i)) == 0.75;
      actual.set_integer(i, expected.integer(i) + change(i, is_tie));
    }
    const Mismatch mismatch = find_mismatch(NETTUNE_INT32, actual.data(), expected.data(), x.size());
    EXPECT_FALSE(mismatch.differences.empty());
    return RoundingJudge(task, recipes).explains(mismatch);
  }

  /// Float32's tenth is a little more than a tenth, so the interpreter rounds each tie towards zero.
  int outwards(int64_t i) const { return x.real(i) > 0 ? 1 : -1; }

  Task task = tenths_task().task;
  std::vector<Recipe> recipes = input_recipes(task, false);
  Array x = generate_inputs(task, recipes)[0];
};

TEST_F(Rounding, ExcusesAnyNumberOfTiesThatFallTheOtherWay) {
  EXPECT_TRUE(excuses([&](int64_t i, bool is_tie) { return is_tie ? outwards(i) : 0; }));
}

TEST_F(Rounding, DoesNotExcuseOneStepWhereThereIsNoTie) {
  EXPECT_FALSE(excuses([](int64_t i, bool is_tie) { return i == 3999 && !is_tie ? 1 : 0; }));
}

TEST_F(Rounding, DoesNotExcuseSeveralStepsAtATie) {
  EXPECT_FALSE(excuses([&](int64_t i, bool is_tie) { return is_tie ? 3 * outwards(i) : 0; }));
}

TEST_F(Rounding, FindsOneWrongValueAmongManyTies) {
  EXPECT_FALSE(excuses([&](int64_t i, bool is_tie) { return is_tie ? outwards(i) : i == 2001 ? 2 : 0; }));
}

TEST(Measurer, TakesNoScheduleForWrongAtAStep) {
  const auto measurer = make_measurer({.timeout = Seconds(120)});
  const Tensor left{0, DType::u8, {64, 300}}, right{1, DType::f32, {300, 96}};
  const Var k = fresh_var(300);
  const auto after_product = [&](const std::function<Expr(const Expr&)>& finish) {
    return task_of({{left}, {right, true}}, {64, 96}, [&](const Indices& i) {
      const Expr value = cast(DType::f32, load(left, {i[0], k})) * real_constant(DType::f32, 0.1);
      return finish(reduce(Reducer::sum, {k}, value * load(right, {k, i[1]})));
    });
  };
  std::mt19937 random;
  for (const WeightedTask& task :
       {tenths_task(), after_product([](const Expr& sum) { return quantised(sum, 0.2 / 1024); }),
        after_product([](const Expr& sum) { return cast(DType::f32, cast(DType::bf16, sum)); })}) {
    const Measurement baseline = measurer->measure_default(task);
    ASSERT_EQ(baseline.outcome, Outcome::ok) << baseline.error;
    const ScheduleSpace space(task.task, measurer->target());
    for (const Measurement& result :
         measurer->measure(task, random_schedules(space, 4, random), space.default_schedule(1), {})) {
      EXPECT_EQ(result.outcome, Outcome::ok) << result.error;
    }
  }
}

}  // namespace
}  // namespace nt::testing
