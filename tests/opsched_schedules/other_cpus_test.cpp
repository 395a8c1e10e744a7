// Code for CPUs that this machine is not: run under an emulator where there is one, and otherwise read.
#include <gtest/gtest.h>

#include <regex>

#include "api/runner.hpp"
#include "compile/compile.hpp"
#include "opsched/space/space.hpp"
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

class OnArm : public ::testing::TestWithParam<Family> {};

TEST_P(OnArm, DefaultAndRandomSchedulesAgreeWithTheInterpreter) {
  const char* worker = std::getenv("NETTUNE_ARM_WORKER");
  if (!worker) GTEST_SKIP() << "scripts/test sets NETTUNE_ARM_WORKER";
  const Host host = start_host(Command::in_shell(worker));
  Builder builder;
  const Folder folder;
  for (int seed = 0; seed < seed_count(6); ++seed) {
    const Target target = builder.describe_target(seed % 2 ? "cpu:cortex-a72" : "cpu:neoverse-n1");
    std::mt19937 random(seed);
    const Graph graph = random_graph(GetParam(), random);
    std::vector<Array> inputs;
    NamedArrays named;
    for (const Port& port : graph.inputs()) {
      named[port.name] = inputs.emplace_back(random_array(port.tensor.type, port.tensor.shape, random));
    }
    const Array expected = interpret(graph, inputs)[0];
    const Partition parts = partition(graph);
    for (int round = 0; round < 4; ++round) {
      std::vector<Schedule> schedules;
      std::string described = "seed " + std::to_string(seed);
      for (const WeightedTask& entry : parts.kernels) {
        const ScheduleSpace space(entry.task, target);
        schedules.push_back(round == 0 ? space.default_schedule(2) : random_schedule(space, random));
        described += "\n" + to_string(schedules.back());
      }
      write_model(parts, build_given_kernels(parts.kernels, schedules, target, 2, builder), folder / "m.ntm");
      const auto runner = make_runner(folder / "m.ntm", 2, host);
      runner->set_inputs(named);
      runner->run({});
      ASSERT_EQ(difference(runner->outputs()[0], expected, 1e-4), "") << described;
    }
  }
}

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
