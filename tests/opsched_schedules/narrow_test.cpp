// Networks in narrow types: their tasks compute what the graph does, and so does any schedule on any instruction set.
#include <gtest/gtest.h>

#include <regex>

#include "api/network.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/matmul.hpp"
#include "runtime/cpu/machine.hpp"
#include "tests/opsched_schedules/amx_emulation.hpp"
#include "tests/opsched_schedules/check_schedules.hpp"
#include "tests/opsched_schedules/narrow_graph.hpp"
#include "tests/support/verified.hpp"

namespace nt::testing {
namespace {

class NarrowGraphs : public ::testing::TestWithParam<NarrowFamily> {};

TEST_P(NarrowGraphs, TasksTogetherComputeWhatTheGraphDoes) {
  for (int seed = 0; seed < seed_count(60) && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    const auto [graph, inputs] = random_narrow_case(GetParam(), random);
    const Partition parts = verified_partition(graph, {.activation_bytes = seed % 2 == 0 ? DType::u8 : DType::i8});
    const double tolerance = GetParam() == NarrowFamily::weights ? 1e-5 : 0;
    EXPECT_EQ(difference(interpret_calls(parts, inputs).back().result, interpret(graph, inputs)[0], tolerance), "")
        << "seed " << seed;
  }
}

TEST_P(NarrowGraphs, RandomLegalSchedulesAgreeWithTheInterpreter) {
  Builder builder;
  const std::vector<Target> targets = narrow_targets(builder);
  for (int seed = 0; seed < seed_count(27) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    const Target& target = targets[seed % targets.size()];
    const auto [graph, inputs] = random_narrow_case(GetParam(), random);
    for (const InterpretedCall& call : interpret_calls(partition(prepare(graph), facts_of(target)), inputs)) {
      const std::vector<Schedule> schedules = sample_schedules(ScheduleSpace(call.task, target), random);
      check_schedules(builder, call.task, target, schedules, call.operands);
    }
  }
}

TEST_P(NarrowGraphs, MatrixTilesAgreeWithTheInterpreter) {
  Builder builder;
  std::vector<Target> targets = runnable_targets(builder);
  if (targets[0].cpu()->is_arm()) GTEST_SKIP() << "AMX is emulated on x86 alone";
  const bool is_emulated = !targets[0].cpu()->has("amx-int8");
  runtime::enable_matrix_tiles(targets[0].cpu()->extensions);
  for (Target& target : targets) {
    auto& device = std::get<cpu::Target>(target.device);
    device.extensions = {"amx-int8", "amx-bf16"};
    device.rounds_to_bfloat16 = true;
  }
  const AmxEmulation emulation;
  int checked = 0;
  for (int seed = 0; checked < seed_count(6) && !HasFailure(); ++seed) {
    ASSERT_LT(seed, 100 * (checked + 1));
    const Target& target = targets[checked % targets.size()];
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    const auto [graph, inputs] = random_narrow_case(GetParam(), random);
    for (const InterpretedCall& call : interpret_calls(partition(prepare(graph), facts_of(target)), inputs)) {
      const ScheduleSpace space(call.task, target);
      std::vector<Schedule> schedules = sample_schedules(space, random);
      EXPECT_NE(schedules[0].sketch, "matrix-tiles") << "only tuning may choose it";
      std::erase_if(schedules, [](const Schedule& schedule) { return schedule.sketch != "matrix-tiles"; });
      if (schedules.empty()) continue;
      check_schedules(builder, call.task, target, schedules, call.operands);
      ++checked;
    }
  }
  EXPECT_EQ(AmxEmulation::products() > 0, is_emulated);
  EXPECT_FALSE(AmxEmulation::holds_tiles());
}

INSTANTIATE_TEST_SUITE_P(Families, NarrowGraphs, ::testing::ValuesIn(narrow_families),
                         [](const auto& info) { return to_string(info.param); });

/// The last task of a product of data of the given type with weights.
Task product_for(const Target& target, DType data, DType weights) {
  Graph graph;
  const DType sums = is_float(data) ? DType::f32 : DType::i32;
  const Tensor x = ops::convert(graph, graph.input("x", data, {24, 256}), sums);
  graph.output("y", ops::matmul(graph, x, ops::convert(graph, graph.constant(Array(weights, {256, 64})), sums)));
  return partition(prepare(graph), facts_of(target)).tasks.back().task;
}

TEST(NarrowAssembly, EachCpuUsesItsOwnDotProductAndNeedsOnlyThatExtension) {
  struct Expectation {
    const char* target;
    const char* precision;
    DType data, weights;
    const char* instruction;
    const char* last_feature;
  };
  const Expectation expectations[] = {
      {"cpu:cascadelake", "fp32", DType::u8, DType::i8, "vpdpbusd.*zmm", "avx512vnni"},
      {"cpu:alderlake", "fp32", DType::i8, DType::u8, R"(\{vex\}\s+vpdpbusd.*ymm)", "avxvnni"},
      {"cpu:x86-64-v3", "fp32", DType::u8, DType::i8, "vpmaddwd.*ymm", "bmi2"},
      {"cpu:neoverse-n1", "fp32", DType::u8, DType::i8, "sdot", "dotprod"},
      {"cpu:neoverse-n1", "fp32", DType::i8, DType::i8, "sdot", "dotprod"},
      {"cpu:cortex-a72", "fp32", DType::i8, DType::i8, "sadalp", "neon"},
      {"cpu:znver4", "fp32", DType::f32, DType::f16, "vcvtph2ps", "avx512bw"},
      {"cpu:znver4", "fp32", DType::f32, DType::bf16, "vfmadd", "avx512bw"},
      {"cpu:znver4", "bf16", DType::f32, DType::f32, "vdpbf16ps", "avx512bf16"},
      {"cpu:neoverse-v1", "bf16", DType::f32, DType::f16, "bfdot", "bf16"}};
  Builder builder;
  for (const Expectation& expected : expectations) {
    SCOPED_TRACE(std::string(expected.target) + " " + expected.instruction);
    const Target target = builder.describe_target(expected.target, expected.precision);
    const Task task = product_for(target, expected.data, expected.weights);
    const ScheduleSpace space(task, target);
    const Schedule schedule = space.default_schedule(1);
    const std::string code = builder.assembly({&task, schedule}, target);
    EXPECT_TRUE(std::regex_search(code, std::regex(expected.instruction)));
    // An input of the other sign takes a few more instructions, but int8 goes straight into ARM's products.
    EXPECT_TRUE(expected.data != DType::i8 || code.find("ushll") == std::string::npos);
    EXPECT_EQ(needed_features(std::get<Plan>(space.plan(schedule)), target).back(), expected.last_feature);
  }
}

TEST(NarrowAssembly, BFloat16ProductsAreRefusedWhereThereAreNone) {
  Builder builder;
  EXPECT_THROW(builder.describe_target("cpu:x86-64-v3", "bf16"), InputError);
  EXPECT_THROW(builder.describe_target("opencl", "bf16"), InputError);
}

}  // namespace
}  // namespace nt::testing
