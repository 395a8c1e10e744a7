#include "tests/opsched_schedules/check_schedules.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "runtime/cpu/machine.hpp"
#include "tests/opsched_schedules/fenced_kernel.hpp"
#include "tests/support/schedules.hpp"

namespace nt::testing {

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

std::vector<Schedule> sample_schedules(const ScheduleSpace& space, std::mt19937& random) {
  std::vector<Schedule> schedules = random_schedules(space, schedules_per_sketch, random);
  schedules.insert(schedules.begin(), space.default_schedule(2));
  return schedules;
}

void check_schedules(Builder& builder, const Task& task, const Target& target, const std::vector<Schedule>& schedules,
                     const std::vector<Array>& inputs, decltype(&difference) compare) {
  const Array expected = interpret(task, inputs);
  const std::vector<int64_t> samples{expected.size() - 1, 0, expected.size() / 2};
  const Array sampled = interpret_at(task, inputs, samples);
  for (int i = 0; i < sampled.size(); ++i) {
    const double value = expected.real(samples[i]);
    ASSERT_TRUE(sampled.real(i) == value || (std::isnan(sampled.real(i)) && std::isnan(value))) << to_string(task);
  }
  const ScheduleSpace space(task, target);
  std::vector<BuildJob> jobs;
  for (const Schedule& schedule : schedules) jobs.push_back({&task, schedule});
  ASSERT_GT(jobs.size(), 1) << to_string(task);
  const BuiltBatch batch = builder.build(jobs, target);
  for (size_t i = 0; i < jobs.size(); ++i)
    ASSERT_EQ(batch.kernels[i].error, "") << to_string(jobs[i].schedule) << "\n" << to_string(task);
  const runtime::Library library(batch.library);
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Plan plan = std::get<Plan>(space.plan(jobs[i].schedule));
    EXPECT_GT(estimate_cost(plan, target, 2).cycles, 0);
    const KernelResult result =
        run_fenced(library, batch.kernels[i].info, std::get<cpu::Plan>(plan.family), inputs, i % 3 != 2);
    ASSERT_EQ(result.status, runtime::kernel_ok);
    ASSERT_EQ(compare(result.output, expected, 1e-4), "") << to_string(jobs[i].schedule) << "\n" << to_string(plan);
  }
}

}  // namespace nt::testing
