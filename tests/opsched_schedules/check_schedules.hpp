// Runs a task's schedules on this machine, and compares each with the interpreter.
#pragma once

#include "opsched/codegen/builder.hpp"
#include "opsched/space/space.hpp"
#include "tests/opsched_schedules/random_graph.hpp"
#include "tests/opsched_schedules/sized_runs.hpp"

namespace nt::testing {

constexpr int schedules_per_sketch = 3;

/// This machine's instructions with each family's vector width and registers, and each older x86 level as it is.
std::vector<Target> runnable_targets(Builder& builder);
/// The targets of the float tests, and one for each dot product that this machine can run.
std::vector<Target> narrow_targets(Builder& builder);
/// The default schedule, and a few random ones of each sketch.
std::vector<Schedule> sample_schedules(const ScheduleSpace& space, std::mt19937& random);
void check_schedules(Builder& builder, const Task& task, const Target& target, const std::vector<Schedule>& schedules,
                     const std::vector<Array>& inputs, decltype(&difference) compare = difference);
/// Builds each schedule once, and checks it in all the runs.
void check_runs(Builder& builder, const Task& task, const Target& target, const std::vector<Schedule>& schedules,
                const std::vector<Inputs>& runs, decltype(&difference) compare = difference);

}  // namespace nt::testing
