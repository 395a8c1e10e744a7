#include "tests/opsched_schedules/check_schedules.hpp"

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <cmath>

#include "runtime/cpu/machine.hpp"
#include "tests/opsched_schedules/fenced_kernel.hpp"
#include "tests/support/schedules.hpp"

namespace nt::testing {
namespace {

/// Whether the interpreter gives single elements as it gave them in the whole result.
bool samples_agree(const Task& task, const Inputs& inputs, const Array& whole) {
  if (whole.size() == 0) return true;
  const std::vector<int64_t> samples{whole.size() - 1, 0, whole.size() / 2};
  const Array sampled = interpret_at(task, inputs, samples);
  for (int i = 0; i < sampled.size(); ++i) {
    const double value = whole.real(samples[i]);
    if (sampled.real(i) != value && !(std::isnan(sampled.real(i)) && std::isnan(value))) return false;
  }
  return true;
}

}  // namespace

std::vector<Target> runnable_targets(Builder& builder) {
  std::vector<Target> targets(3, builder.describe_target("cpu"));
  for (const auto& [number, bytes] : {std::pair(1, 64), std::pair(2, 16)}) {
    auto& device = std::get<cpu::Target>(targets[number].device);
    device.vector_bytes = bytes;
    device.vector_registers = 32;
  }
  for (const char* name : {"cpu:x86-64-v2", "cpu:x86-64-v3"}) {
    const Target level = builder.describe_target(name);
    if (!runtime::unmet_need("x86_64", level.features(), runtime::cpu_architecture(), runtime::cpu_features())) {
      targets.push_back(level);
    }
  }
  return targets;
}

std::vector<Target> narrow_targets(Builder& builder) {
  std::vector<Target> targets = runnable_targets(builder);
  const cpu::Target host = *targets[0].cpu();
  // The newest level, with vectors that are wider than its registers.
  auto& wide = std::get<cpu::Target>(targets.emplace_back(Target(targets.back())).device);
  wide.vector_bytes = 64;
  wide.vector_registers = 32;
  std::get<cpu::Target>(targets.emplace_back(targets[0]).device).extensions.clear();
  runtime::enable_matrix_tiles(host.extensions);
  if (host.has("avxvnni")) targets.push_back(builder.describe_target("cpu:alderlake"));
  if (host.has("avx512bf16")) targets.push_back(builder.describe_target("cpu", "bf16"));
  return targets;
}

std::vector<Schedule> sample_schedules(const ScheduleSpace& space, std::mt19937& random) {
  std::vector<Schedule> schedules = random_schedules(space, schedules_per_sketch, random);
  schedules.insert(schedules.begin(), space.default_schedule(2));
  return schedules;
}

void check_schedules(Builder& builder, const Task& task, const Target& target, const std::vector<Schedule>& schedules,
                     const std::vector<Array>& inputs, decltype(&difference) compare) {
  check_runs(builder, task, target, schedules, {inputs}, compare);
}

void check_runs(Builder& builder, const Task& task, const Target& target, const std::vector<Schedule>& schedules,
                const std::vector<Inputs>& runs, decltype(&difference) compare) {
  const ScheduleSpace space(task, target);
  std::vector<BuildJob> jobs;
  for (const Schedule& schedule : schedules) jobs.push_back({&task, schedule});
  ASSERT_GT(jobs.size(), 1) << to_string(task);
  const BuiltBatch batch = builder.build(jobs, target);
  for (size_t i = 0; i < jobs.size(); ++i)
    ASSERT_EQ(batch.kernels[i].error, "") << to_string(jobs[i].schedule) << "\n" << to_string(task);
  const runtime::Library library(batch.library);
  for (const Inputs& inputs : runs) {
    SCOPED_TRACE(varies(task) ? fmt::format("at {}\n{}", inputs.back().integers(), to_string(task)) : "");
    const Task fixed = fixed_for(task, inputs);
    const Array expected = interpret(fixed, inputs);
    ASSERT_TRUE(samples_agree(fixed, inputs, expected)) << to_string(task);
    const Footprint output(task, inputs);
    for (size_t i = 0; i < jobs.size(); ++i) {
      const Plan plan = std::get<Plan>(space.plan(jobs[i].schedule));
      const auto described = [&] { return to_string(jobs[i].schedule) + "\n" + to_string(plan); };
      EXPECT_GT(estimate_cost(plan, target, 2).cycles, 0);
      std::string memory = output.poison();
      ASSERT_EQ(run_fenced(library, batch.kernels[i].info, plan.operands(), inputs, memory, i % 3 != 2),
                runtime::kernel_ok)
          << described();
      const Array actual = output.values_in(memory);
      ASSERT_EQ(compare(actual, expected, 1e-4), "") << described();
      ASSERT_TRUE(memory == output.holding(actual)) << "it wrote past the counts\n" << described();
    }
  }
}

}  // namespace nt::testing
