#include "graph/task/task.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "graph/base/error.hpp"

namespace nt {
namespace {

/// out[i] = scale × Σk a[i + k - 1] × w[k]
Task filter(int64_t length, double scale = 1, bool constant_taps = true) {
  const Tensor a{0, DType::f32, {length}};
  const Tensor w{1, DType::f32, {3}};
  const Stage stage = make_stage(2, {length}, [&](const Indices& at) {
    const Var k = fresh_var(3);
    return reduce(Reducer::sum, {k}, load(a, {at[0] + k - 1}) * load(w, {k})) * real_constant(DType::f32, scale);
  });
  return {"filter", {{a, false}, {w, constant_taps}}, {stage}};
}

Task gather() {
  const Tensor table{0, DType::f32, {3}};
  const Tensor positions{1, DType::i32, {2}};
  const auto element = [&](const Indices& at) { return load(table, {lookup(load(positions, at), 3)}); };
  return {"gather", {{table}, {positions}}, {make_stage(2, {2}, element)}};
}

Array floats(const std::vector<double>& values) { return Array::of_reals(DType::f32, {std::ssize(values)}, values); }

TEST(Interpreter, PadsWithTheFillValue) {
  const std::vector<Array> inputs{floats({1, 2, 3, 4}), floats({100, 10, 1})};
  EXPECT_EQ(interpret(filter(4), inputs).reals(), (std::vector<double>{12, 123, 234, 340}));
  EXPECT_EQ(interpret_at(filter(4), inputs, {3, 0}).reals(), (std::vector<double>{340, 12}));
}

TEST(Interpreter, RefusesALookupOutOfRange) {
  const auto run = [](int64_t second) {
    return interpret(gather(), {floats({5, 6, 7}), Array::of_integers(DType::i32, {2}, {2, second})}).reals();
  };
  EXPECT_EQ(run(0), (std::vector<double>{7, 5}));
  EXPECT_THROW(run(3), InputError);
  EXPECT_THROW(run(-1), InputError);
}

TEST(Interpreter, ArgmaxTakesTheFirstExtremeAndNanIsOne) {
  const Tensor x{0, DType::f32, {4}};
  const Var k = fresh_var(4);
  const Task task{
      "", {{x}}, {make_stage(1, {}, [&](const Indices&) { return reduce(Reducer::argmax, {k}, load(x, {k})); })}};
  EXPECT_EQ(interpret(task, {floats({1, 7, 7, 2})}).integer(0), 1);
  EXPECT_EQ(interpret(task, {floats({1, 7, NAN, NAN})}).integer(0), 2);
}

TEST(TaskKey, FollowsShapesAndConstantsButNotNames) {
  Task renamed = filter(8);
  renamed.name = "other";
  EXPECT_EQ(task_key(renamed), task_key(filter(8)));
  for (const Task& other : {filter(9), filter(8, 1, false)}) {
    EXPECT_NE(task_key(other), task_key(filter(8)));
  }
  EXPECT_EQ(family_key(filter(9, 0.5)), family_key(filter(8)));
  EXPECT_NE(family_key(gather()), family_key(filter(8)));
}

TEST(TaskKey, LeavesOutScalarParametersButNotExponentsOrPadding) {
  const auto task = [](double scale, double bias, double exponent, double fill) {
    const Tensor x{0, DType::f32, {4}};
    const auto literal = [](double value) { return real_constant(DType::f32, value); };
    const auto element = [&](const Indices& at) {
      return apply(Op::pow, {load(x, {at[0] - 1}, literal(fill)), literal(exponent)}) * literal(scale) + literal(bias);
    };
    return Task{"", {{x}}, {make_stage(1, {6}, element)}};
  };
  const Task first = task(0.5, 7, 2, 0);
  // The later ones have parameters that happen to equal each other, the exponent or the padding.
  for (const Task& retrained : {task(0.6, -1, 2, 0), task(3, 3, 2, 0), task(2, 0, 2, 0)}) {
    EXPECT_EQ(task_key(retrained), task_key(first));
    EXPECT_NE(definition_hash(retrained), definition_hash(first));
  }
  EXPECT_NE(task_key(task(0.5, 7, 2.5, 0)), task_key(first));
  EXPECT_NE(task_key(task(0.5, 7, 2, 1)), task_key(first));
}

TEST(TaskDefinition, ReadsBackAsItWasWritten) {
  for (const Task& task : {filter(8, -INFINITY), filter(8, 0.1), gather()}) {
    EXPECT_EQ(to_string(deserialize_task(serialize(task))), to_string(task));
    EXPECT_EQ(task_key(deserialize_task(serialize(task))), task_key(task));
  }
}

TEST(TaskDefinition, ADamagedOneIsBadInput) {
  const std::string text = serialize(filter(8));
  EXPECT_THROW(deserialize_task(text.substr(0, text.size() / 2)), InputError);
  EXPECT_THROW(deserialize_task(R"({"version":2})"), InputError);
  EXPECT_THROW(deserialize_task(R"({"version":1,"inputs":[],"stages":[{"rank":0,"vars":[],"nodes":[]}]})"), InputError);
}

TEST(Task, CountsAMultiplyAddAsTwoOperations) { EXPECT_EQ(flop_count(filter(8, 2)), 8 * (3 * 2 + 1)); }

}  // namespace
}  // namespace nt
