// Code for CPUs that this machine is not: run under an emulator where there is one, and otherwise read.
#include <gtest/gtest.h>

#include <regex>

#include "api/network.hpp"
#include "api/runner.hpp"
#include "compile/compile.hpp"
#include "opsched/space/space.hpp"
#include "tests/opsched_schedules/narrow_graph.hpp"
#include "tests/opsched_schedules/random_graph.hpp"
#include "tests/support/files.hpp"
#include "tests/support/tasks.hpp"

namespace nt::testing {
namespace {

Schedule random_schedule(const ScheduleSpace& space, std::mt19937& random) {
  const SketchSpace& sketch = space.sketches()[random() % space.sketches().size()];
  for (int tries = 0; tries < 2000; ++tries) {
    Schedule schedule{sketch.sketch, sketch.version, {}};
    for (const Knob& knob : sketch.knobs) schedule.knobs[knob.name] = knob.values[random() % knob.values.size()];
    if (std::holds_alternative<Plan>(space.plan(schedule))) return schedule;
  }
  return space.default_schedule(2);
}

/// Runs the network on the worker with its default schedules, and then with a few sets of random ones.
void check_network(const Host& host, Builder& builder, const Target& target, const Graph& graph,
                   const std::function<Inputs(const std::vector<int64_t>&)>& inputs_at, std::mt19937& random) {
  const Folder folder;
  const Partition parts = partition(prepare(graph), facts_of(target));
  const bool is_rounded = target.cpu()->rounds_to_bfloat16;
  std::vector<std::pair<NamedArrays, Array>> runs;
  for (const std::vector<int64_t>& sizes : sample_sizes(graph, random)) {
    const Inputs inputs = inputs_at(sizes);
    auto& [named, expected] = runs.emplace_back();
    for (size_t i = 0; i < inputs.size(); ++i) named[graph.inputs()[i].name] = inputs[i];
    expected = is_rounded ? interpret_calls(parts, inputs, sizes).back().result : interpret(graph, inputs)[0];
  }
  for (int round = 0; round < 4; ++round) {
    std::vector<Schedule> schedules;
    std::string described = target.name;
    for (const WeightedTask& entry : parts.kernels) {
      const ScheduleSpace space(entry.task, target);
      schedules.push_back(round == 0 ? space.default_schedule(2) : random_schedule(space, random));
      described += "\n" + to_string(schedules.back());
    }
    write_model(parts, build_given_kernels(parts.kernels, schedules, target, 2, builder), folder / "m.ntm");
    const auto runner = make_runner(folder / "m.ntm", 2, host);
    for (const auto& [named, expected] : runs) {
      runner->set_inputs(named);
      runner->run({});
      ASSERT_EQ(difference(runner->outputs()[0], expected, 1e-4), "") << to_string(expected.shape()) << described;
    }
  }
}

template <typename Kind>
class ArmTest : public ::testing::TestWithParam<Kind> {
 protected:
  void SetUp() override {
    const char* worker = std::getenv("NETTUNE_ARM_WORKER");
    if (!worker) GTEST_SKIP() << "scripts/test sets NETTUNE_ARM_WORKER";
    worker_ = worker;
  }

  std::string worker_;
  Builder builder_;
};

using OnArm = ArmTest<Family>;
using NarrowOnArm = ArmTest<NarrowFamily>;

TEST_P(OnArm, DefaultAndRandomSchedulesAgreeWithTheInterpreter) {
  const Host host = start_host(Command::in_shell(worker_));
  for (int seed = 0; seed < seed_count(6) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const Target target = builder_.describe_target(seed % 2 ? "cpu:cortex-a72" : "cpu:neoverse-n1");
    std::mt19937 random(seed);
    const Graph graph = seed % 3 == 2 ? random_varying_graph(GetParam(), random) : random_graph(GetParam(), random);
    const auto inputs_at = [&](const std::vector<int64_t>& sizes) {
      Inputs inputs;
      for (const auto& [name, tensor] : graph.inputs()) {
        inputs.push_back(random_array(tensor.type, to_sizes(sizes)(tensor.shape), random));
      }
      return inputs;
    };
    check_network(host, builder_, target, graph, inputs_at, random);
  }
}

TEST_P(NarrowOnArm, DefaultAndRandomSchedulesAgreeWithTheInterpreter) {
  // The emulator's newest CPU has every dot product.
  const Host host = start_host(Command::in_shell(std::regex_replace(worker_, std::regex("neoverse-n1"), "max")));
  const std::array targets{builder_.describe_target("cpu:cortex-a72"), builder_.describe_target("cpu:neoverse-n1"),
                           builder_.describe_target("cpu:neoverse-v1", "bf16")};
  for (int seed = 0; seed < seed_count(12) && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    const NarrowCase network = random_narrow_case(GetParam(), random, seed % 4 == 3 ? Sizes::varying : Sizes::fixed);
    const auto inputs_at = [&](const std::vector<int64_t>& sizes) { return network.inputs_at(sizes); };
    check_network(host, builder_, targets[seed % targets.size()], network.graph, inputs_at, random);
  }
}

INSTANTIATE_TEST_SUITE_P(Families, NarrowOnArm, ::testing::ValuesIn(narrow_families),
                         [](const auto& info) { return to_string(info.param); });
INSTANTIATE_TEST_SUITE_P(Families, OnArm, ::testing::ValuesIn(all_families),
                         [](const auto& info) { return to_string(info.param); });

TEST(Assembly, EachCpuGetsItsOwnVectorsAndRegisters) {
  const std::pair<const char*, std::vector<const char*>> expectations[] = {
      {"cpu:neoverse-n1", {R"(fmla\s+v(1[6-9]|2\d)\.4s, v\d+\.4s, v\d+\.s\[)"}},
      {"cpu:cortex-a72", {R"(fmla\s+v(1[6-9]|2\d)\.4s, v\d+\.4s, v\d+\.s\[)"}},
      {"cpu:x86-64-v3", {R"(vfmadd\d+ps.*ymm1\d)"}},
      {"cpu:x86-64-v4", {R"(vfmadd\d+ps.*zmm(1[6-9]|2\d))", R"(\{%?k[1-7]\})"}}};
  Builder builder;
  const Task task = product_task(196, 256, 250).task;
  for (const auto& [name, patterns] : expectations) {
    const Target target = builder.describe_target(name);
    const std::string text = builder.assembly({&task, ScheduleSpace(task, target).default_schedule(1)}, target);
    for (const char* pattern : patterns) EXPECT_TRUE(std::regex_search(text, std::regex(pattern))) << name << pattern;
    EXPECT_EQ(text.find("zmm") != std::string::npos, target.cpu()->vector_bytes == 64) << name;
  }
}

}  // namespace
}  // namespace nt::testing
