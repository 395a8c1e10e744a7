#include "api/tuning/sampler.hpp"

#include <gtest/gtest.h>

namespace nt {
namespace {

/// A model of ten steps, whose runs give their own number as their time and as that of each step.
class CountingRunner final : public Runner {
 public:
  explicit CountingRunner(const std::string& target) {
    manifest_.target = target;
    manifest_.steps.resize(10);
  }

  int runs() const { return runs_; }
  const runtime::Manifest& manifest() const override { return manifest_; }
  int threads() const override { return 1; }
  double run(std::span<double> step_ms) override {
    std::ranges::fill(step_ms, ++runs_);
    return runs_;
  }
  double time_kernels() override { return ++runs_; }
  const std::vector<Array>& outputs() override { return outputs_; }

 private:
  void bind(std::vector<Array> /*inputs*/) override {}

  runtime::Manifest manifest_;
  std::vector<Array> outputs_;
  int runs_ = 0;
};

TEST(Sampler, MakesTheRunsThatItForetells) {
  for (const char* target : {"cpu", "cuda"}) {
    for (const double run_ms : {0.01, 10.0, 1000.0}) {
      for (const auto& new_sizes : {std::optional<NamedSizes>(), std::optional(NamedSizes())}) {
        for (const bool wants_calls : {false, true}) {
          CountingRunner runner(target);
          const Sampler sampler(runner, run_ms, new_sizes, wants_calls);
          sampler.take();
          EXPECT_EQ(sampler.runs(), runner.runs()) << target << ", " << run_ms << " ms, " << wants_calls;
        }
      }
    }
  }
}

TEST(Sampler, TimesLongStepsWithinTheMeasuredRun) {
  CountingRunner runner("cpu");
  const Sampler::Sample sample = Sampler(runner, 1000, std::nullopt, true).take();
  EXPECT_EQ(sample.calls, CallTimes(10, sample.whole_ms));
}

TEST(Sampler, TimesShortStepsAndKernelsInTheNextRun) {
  CountingRunner cpu("cpu"), gpu("cuda");
  const Sampler::Sample steps = Sampler(cpu, 0.01, std::nullopt, true).take();
  EXPECT_EQ(steps.calls, CallTimes(10, steps.whole_ms + 1));
  const Sampler::Sample kernels = Sampler(gpu, 1000, std::nullopt, true).take();
  EXPECT_EQ(kernels.device_ms, kernels.whole_ms + 1);
}

}  // namespace
}  // namespace nt
