#include "opsched/measure/worker.hpp"

#include <cmath>

#include "graph/base/error.hpp"
#include "tests/support/files.hpp"

namespace nt::testing {
namespace {

class WorkerTest : public ::testing::Test {
 protected:
  KernelRef kernel(const std::string& symbol) const { return {{library->id, {symbol, {64}}}, {{0, 256}}}; }

  TrialSpec trial(const std::string& symbol) const {
    return {.key = "twice",
            .inputs = {{.count = 64, .least = 8, .most = 64, .either_sign = true}},
            .output_count = 64,
            .candidate = kernel(symbol),
            .reference = kernel("twice"),
            .incumbent = kernel("twice"),
            .effort = {5, 5, 1e9, 1e9}};
  }

  TrialResult run(const TrialSpec& spec, double seconds = 30) { return worker.run(spec, {library}, Seconds(seconds)); }

  std::shared_ptr<const CodeLibrary> library =
      std::make_shared<CodeLibrary>(read_file(NETTUNE_BINARY_DIR "/libtest_kernels.so"));
  Worker worker{{}, 2, 1 << 20};
};

TEST_F(WorkerTest, TimesARightAnswerInPairs) {
  const TrialResult result = run(trial("twice_roughly"));
  EXPECT_EQ(result.outcome, Outcome::ok) << result.error;
  EXPECT_EQ(result.timing.pairs, 5);
  EXPECT_GT(std::min({result.timing.ms, result.timing.incumbent_ms, result.timing.ratio}), 0);
}

TEST_F(WorkerTest, EachFaultIsNamedAndCostsOneTrial) {
  const std::tuple<std::string, Outcome, std::string> cases[] = {
      {"thrice", Outcome::wrong_result, "64 of 64 values differ"},
      {"skips_one", Outcome::wrong_result, "number 5 was never written"},
      {"overruns", Outcome::wrong_result, "outside its output"},
      {"overruns_scratch", Outcome::wrong_result, "outside its scratch"},
      {"spoils_input", Outcome::wrong_result, "differ"},
      {"positive_only", Outcome::run_error, "out of range"},
      {"absent", Outcome::run_error, "lacks the function"},
      {"crashes", Outcome::crash, "died of signal"},
      {"hangs", Outcome::run_timeout, "within 0.5 s"}};
  for (const auto& [symbol, outcome, message] : cases) {
    const TrialResult result = run(trial(symbol), outcome == Outcome::run_timeout ? 0.5 : 30);
    EXPECT_EQ(result.outcome, outcome) << symbol;
    EXPECT_TRUE(contains(result.error, message));
    EXPECT_EQ(run(trial("twice")).outcome, Outcome::ok) << "after " << symbol;
  }
}

TEST_F(WorkerTest, ChecksTheDefaultAgainstSamplesOfTheSameInputs) {
  float inputs[64];
  generate(trial("").inputs[0], reinterpret_cast<std::byte*>(inputs));
  const float expected[] = {2 * inputs[0], 2 * inputs[63]};
  for (const auto& [symbol, outcome] : {std::pair("twice", Outcome::ok), std::pair("thrice", Outcome::wrong_result)}) {
    TrialSpec spec = trial(symbol);
    spec.samples = {0, 63};
    spec.expected.assign(reinterpret_cast<const char*>(expected), sizeof expected);
    EXPECT_EQ(run(spec).outcome, outcome);
  }
}

TEST_F(WorkerTest, ALargerPoolKeepsTheLoadedCodeAndOneThatCannotBeHadIsNamed) {
  ASSERT_EQ(run(trial("twice")).outcome, Outcome::ok);
  worker.enlarge_pool(4 << 20);
  EXPECT_EQ(worker.run(trial("twice"), {}, Seconds(30)).outcome, Outcome::ok);
  worker.enlarge_pool(int64_t{1} << 60);
  EXPECT_TRUE(contains(message_of<Failure>([&] { run(trial("twice")); }), "memory"));
}

TEST_F(WorkerTest, SendsALibraryAgainAfterUnloadingIt) {
  const auto first = library;
  for (int i = 0; i <= 70; ++i) {
    library = i % 70 == 0 ? first : std::make_shared<CodeLibrary>(first->bytes);
    ASSERT_EQ(run(trial("twice")).outcome, Outcome::ok);
  }
}

TEST_F(WorkerTest, OnlyAnExcusedMismatchIsTimed) {
  for (const bool excused : {false, true}) {
    TrialSpec spec = trial("thrice");
    spec.excuse = [&](const Mismatch& mismatch) { return excused && mismatch.differences.size() == 64; };
    const TrialResult result = run(spec);
    EXPECT_EQ(result.outcome, excused ? Outcome::ok : Outcome::wrong_result);
    EXPECT_EQ(result.timing.pairs, excused ? 5 : 0);
  }
}

TEST(Mismatch, OfManyDifferencesListsTheLargestFirstAndTheLastToo) {
  std::vector<int16_t> actual(5000, -1), expected(5000);
  actual[1234] = 7;
  const Mismatch mismatch = find_mismatch(NETTUNE_INT16, reinterpret_cast<std::byte*>(actual.data()),
                                          reinterpret_cast<std::byte*>(expected.data()), 5000);
  EXPECT_EQ(mismatch.description, "5000 of 5000 values differ; number 0 is -1, not 0");
  EXPECT_EQ(mismatch.differences.front().position, 1234);
  EXPECT_EQ(mismatch.differences.front().actual, 7);
  EXPECT_EQ(mismatch.differences.back().position, 4999);
}

TEST(Mismatch, MasksAndNonFiniteValuesHideNothing) {
  const auto agree = [](std::vector<float> actual, std::vector<float> expected) {
    return find_mismatch(NETTUNE_FLOAT32, reinterpret_cast<std::byte*>(actual.data()),
                         reinterpret_cast<std::byte*>(expected.data()), std::ssize(actual))
        .description.empty();
  };
  EXPECT_TRUE(agree({10, 0.005F, -NAN, -INFINITY}, {10, 0, NAN, -INFINITY}));
  EXPECT_FALSE(agree({10, 0.02F}, {10, 0}));
  EXPECT_FALSE(agree({-3e38F, 1}, {-3e38F, 2}));
  EXPECT_FALSE(agree({NAN}, {1}));
  EXPECT_FALSE(agree({1}, {INFINITY}));
}

}  // namespace
}  // namespace nt::testing
