// GPU schedule spaces, and what the real NVRTC makes of them.
#include <gtest/gtest.h>

#include <algorithm>
#include <sstream>

#include "api/network.hpp"
#include "graph/base/error.hpp"
#include "opsched/codegen/target_names.hpp"
#include "opsched/gpu/lower/lower.hpp"
#include "opsched/gpu/source/nvrtc.hpp"
#include "runtime/gpu/code.hpp"
#include "tests/gpu/networks.hpp"
#include "tests/support/schedules.hpp"

namespace nt::testing {
namespace {

std::vector<WeightedTask> deep_tasks() {
  std::vector<WeightedTask> tasks;
  std::mt19937 random(0);
  for (const std::string& kind : deep_kinds)
    std::ranges::copy(partition(deep_network(kind, random)).tasks, std::back_inserter(tasks));
  return tasks;
}

TEST(GpuSpace, KeepsWithinTheLimitsOfAnyDevice) {
  std::mt19937 random(0);
  for (const auto& [threads, shared_bytes] : {std::pair(1, 1024), {24, 4096}, {64, 16384}, {1024, 65536}}) {
    const Target target{"opencl",
                        gpu::opencl_target(runtime::GpuInfo{.block_threads = threads, .shared_bytes = shared_bytes})};
    for (const WeightedTask& entry : deep_tasks()) {
      const ScheduleSpace space(entry.task, target);
      std::vector<Schedule> schedules = random_schedules(space, 3, random);
      schedules.push_back(space.default_schedule(1));
      for (const Schedule& schedule : schedules) {
        for (const gpu::Phase& phase :
             gpu::lower(std::get<gpu::Plan>(std::get<Plan>(space.plan(schedule)).family)).phases) {
          EXPECT_LE(phase.thread.extent, threads) << to_string(schedule);
          EXPECT_LE(phase.shared_bytes, shared_bytes) << to_string(schedule);
        }
      }
    }
  }
}

TEST(GpuSpace, TargetsShareTheirTasksUnlessTheirFactsDiffer) {
  Graph graph;
  graph.output("y", graph.input("x", DType::f64, {4}));
  const nettune::Network network = network_of("", graph);
  const auto tasks_on = [&](const runtime::GpuInfo& device) {
    return &network.state().partition({"opencl", gpu::opencl_target(device)});
  };
  EXPECT_EQ(tasks_on({.multiprocessors = 2}), tasks_on({.multiprocessors = 80}));
  EXPECT_THROW(tasks_on({.has_float64 = false}), InputError);
}

TEST(GpuSpace, GivesEveryConvolutionManySchedules) {
  std::mt19937 random(0);
  const nettune::Network network = nettune::import_model("mobilenet-v2");
  for (const WeightedTask& entry : network.state().partition({"opencl", gpu::opencl_target({})}).tasks) {
    const std::vector<Schedule> found =
        random_schedules(ScheduleSpace(entry.task, {"opencl", gpu::opencl_target({})}), 30, random);
    EXPECT_GT(std::set(found.begin(), found.end()).size(), 10) << entry.task.name;
  }
}

/// NETTUNE_TEST_MODELS names networks, between spaces, to take in place of the small ones.
class Nvrtc : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      builder_.describe_target("cuda:sm_80");
    } catch (const Failure& error) {
      GTEST_SKIP() << error.what();
    }
    const char* names = std::getenv("NETTUNE_TEST_MODELS");
    std::istringstream list(names ? names : "");
    std::set<std::string> keys;
    for (std::string name; list >> name;) {
      const nettune::Network network = nettune::import_model(name);
      for (const WeightedTask& entry : network.state().partition({"opencl", gpu::opencl_target({})}).tasks) {
        if (keys.insert(entry.key).second) tasks_.push_back(entry);
      }
    }
    if (!names) tasks_ = deep_tasks();
  }

  Builder builder_;
  std::vector<WeightedTask> tasks_;
};

TEST_F(Nvrtc, CompilesEveryDefaultWithoutSpills) {
  for (const char* name : {"cuda:sm_80", "cuda:sm_90"}) {
    const Target target = builder_.describe_target(name);
    std::vector<BuildJob> jobs;
    for (const WeightedTask& entry : tasks_)
      jobs.push_back({&entry.task, ScheduleSpace(entry.task, target).default_schedule(1)});
    const BuiltBatch batch = builder_.build(jobs, target);
    for (size_t i = 0; i < jobs.size(); ++i) {
      SCOPED_TRACE(tasks_[i].task.name + ": " + to_string(jobs[i].schedule));
      ASSERT_EQ(batch.kernels[i].error, "");
      EXPECT_EQ(batch.kernels[i].spilled_bytes, 0);
      const runtime::GpuCode code = runtime::find_gpu_code(batch.library, batch.kernels[i].info.symbol);
      EXPECT_TRUE(code.binary.starts_with("\177ELF"));
      EXPECT_NE(code.text.find(".target " + target.architecture()), std::string::npos);
    }
    std::printf("%s: %zu defaults\n", name, jobs.size());
  }
}

TEST_F(Nvrtc, ReportsSpills) {
  const gpu::CudaCode code =
      gpu::compile_cuda(R"(extern "C" __global__ void __launch_bounds__(1024, 2) k(volatile float* p) {
    float kept[100];
    _Pragma("unroll") for (int i = 0; i < 100; ++i) kept[i] = p[i];
    _Pragma("unroll") for (int i = 0; i < 100; ++i) p[i] = kept[99 - i];
  })",
                        "sm_80");
  EXPECT_GE(code.spilled_bytes, 4 * (100 - 32));
}

TEST_F(Nvrtc, CompilesSampledSchedulesAndPutsTensorCoresInTheirPtx) {
  constexpr size_t samples = 6;
  std::mt19937 random(0);
  for (const char* precision : {"fp32", "tf32", "fp16"}) {
    const Target target = builder_.describe_target("cuda:sm_90", precision);
    const bool tensor_cores = target.precision() != "fp32";
    std::vector<BuildJob> jobs;
    for (const WeightedTask& entry : tasks_) {
      for (const Schedule& schedule : random_schedules(ScheduleSpace(entry.task, target), 1, random)) {
        if (schedule.sketch.ends_with("-mma") == tensor_cores) jobs.push_back({&entry.task, schedule});
      }
    }
    std::ranges::shuffle(jobs, random);
    jobs.resize(std::min(jobs.size(), seed_count(1) * samples / (tensor_cores ? 3 : 1)));
    ASSERT_FALSE(jobs.empty());
    const BuiltBatch batch = builder_.build(jobs, target);
    int spilled = 0;
    for (size_t i = 0; i < jobs.size(); ++i) {
      SCOPED_TRACE(jobs[i].task->name + ": " + to_string(jobs[i].schedule));
      ASSERT_EQ(batch.kernels[i].error, "");
      spilled += batch.kernels[i].spilled_bytes > 0;
      const std::string_view ptx = runtime::find_gpu_code(batch.library, batch.kernels[i].info.symbol).text;
      EXPECT_EQ(ptx.find("wmma.mma.sync") != std::string::npos, tensor_cores);
    }
    std::printf("%s: %zu schedules, of which %d spill\n", precision, jobs.size(), spilled);
  }
}

}  // namespace
}  // namespace nt::testing
