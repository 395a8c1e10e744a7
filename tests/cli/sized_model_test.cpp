// A model with dimensions and state, through the C++ API and the commands.
#include <cstring>

#include "api/arrays/npz.hpp"
#include "api/loaded_model.hpp"
#include "api/runner.hpp"
#include "tests/support/shell.hpp"
#include "tests/support/sized_model.hpp"

namespace nt::testing {
namespace {

class SizedModel : public ShellTest {
 protected:
  /// Gives y for a batch of one.
  static std::vector<float> feed(nettune::Model& model, const std::vector<float>& x, int64_t total) {
    const auto row = [](const std::vector<float>& values) {
      const auto bytes = std::as_bytes(std::span(values));
      return nettune::Tensor{NETTUNE_FLOAT32, {1, std::ssize(values)}, {bytes.begin(), bytes.end()}};
    };
    const nettune::Tensor y = model.run({{"x", row(x)}, {"mask", row(std::vector<float>(total, 1))}}).at("y");
    EXPECT_EQ(y.shape, (std::vector<int64_t>{1, total}));
    std::vector<float> values(y.data.size() / sizeof(float));
    std::memcpy(values.data(), y.data.data(), y.data.size());
    return values;
  }

  static bool holds_in_a_child(const std::function<bool()>& check) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(check() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
  }

  const std::string path = write_model_file(folder / "m.ntm", sized_manifest());
  const std::array<std::string, 2> hosts{"", " --worker $bin/nettune-worker"};
};

TEST_F(SizedModel, DescribesItselfAndKeepsItsStateUntilItIsReset) {
  nettune::Model model = nettune::load(path, 2);
  EXPECT_EQ(model.outputs()[0].shape, (std::vector<int64_t>{4, 12}));
  EXPECT_EQ(model.outputs()[1].axes, (std::vector<std::string>{"batch", ""}));
  EXPECT_EQ(model.dimensions().at(2).most, 7);
  EXPECT_EQ(model.states().at(0).name, "cache");
  EXPECT_EQ(feed(model, {1, 2}, 2), (std::vector<float>{1, 2}));
  EXPECT_TRUE(contains(message_of<nettune::InputError>([&] { feed(model, {3}, 1); }), "must be equal"));
  EXPECT_EQ(feed(model, {3}, 3), (std::vector<float>{1, 2, 3}));
  model.reset();
  EXPECT_EQ(feed(model, {4}, 1), (std::vector<float>{4}));
}

TEST_F(SizedModel, AForkedChildContinuesWithItsOwnCopyOfTheState) {
  nettune::Model model = nettune::load(path, 2);
  feed(model, {1, 2}, 2);
  EXPECT_TRUE(holds_in_a_child([&] { return feed(model, {7, 8}, 4) == std::vector<float>{1, 2, 7, 8}; }));
  EXPECT_EQ(feed(model, {3}, 3), (std::vector<float>{1, 2, 3}));
}

TEST_F(SizedModel, AChildThatWasForkedDuringARunMustResetTheState) {
  LoadedModel model(path, 1);
  const int64_t shape[] = {1, 1}, report_shape[] = {1, 2};
  float one = 1, y = 0, report[2];
  const auto run = [&](const std::function<void()>& within_turn) {
    const nettune_tensor input{&one, shape, 2, NETTUNE_FLOAT32};
    model.adopt();
    model.run({{"x", input}, {"mask", input}}, [&](const auto&) {
      within_turn();
      return std::vector<nettune_tensor>{{&y, shape, 2, NETTUNE_FLOAT32}, {report, report_shape, 2, NETTUNE_FLOAT32}};
    });
  };
  const auto is_refused_until_reset = [&] {
    const bool refused = contains(message_of<std::runtime_error>([&] { run([] {}); }), "the state is lost");
    model.reset();
    run([] {});
    return refused && y == 1;
  };
  run([&] { EXPECT_TRUE(holds_in_a_child(is_refused_until_reset)); });
}

TEST_F(SizedModel, ARunnerRepeatsOneStepAtTheNamedSizes) {
  for (const Host& host : {Host(), start_host(Command::in_shell(NETTUNE_BINARY_DIR "/nettune-worker"))}) {
    const std::unique_ptr<Runner> runner = make_runner(path, 1, host);
    runner->generate_inputs({{"past", 6}, {"batch", 2}});
    EXPECT_EQ(runner->sizes().values(), (std::vector<int64_t>{2, 1, 6, 7}));
    const std::vector<double> y = runner->outputs()[0].reals(), report = runner->outputs()[1].reals();
    ASSERT_EQ(y.size(), 14);
    EXPECT_EQ(std::ranges::count(y, 0), 12);
    for (int run = 0; run < 3; ++run) runner->run({});
    EXPECT_EQ(runner->outputs()[0].reals(), y);
    EXPECT_EQ(runner->outputs()[1].reals(), report);
  }
}

TEST_F(SizedModel, RunTakesItsSizesFromTheInputs) {
  folder.write("in.npz", to_npz({{"x", Array::of_reals(DType::f32, {2, 2}, {1, 2, 3, 4})},
                                 {"mask", Array::of_reals(DType::f32, {2, 2}, {1, 0, 2, 2})}}));
  for (const std::string& host : hosts) {
    ASSERT_EQ(shell("$nettune run m.ntm --inputs in.npz --outputs out.npz" + host), 0) << err;
    EXPECT_TRUE(contains(out, "y       float32  2x2"));
    EXPECT_EQ(std::get<NamedArrays>(read_array_file(folder / "out.npz")).at("y").reals(),
              (std::vector<double>{1, 0, 6, 8}));
    ASSERT_EQ(shell("$nettune bench m.ntm --runs 3 --inputs in.npz" + host), 0) << err;
    EXPECT_TRUE(contains(out, "at batch=2 past=0 sequence=2 total=2"));
  }
  EXPECT_EQ(shell("$nettune bench m.ntm --inputs in.npz --dim sequence=3"), 2);
  EXPECT_TRUE(contains(err, "\"sequence\" is 2 in the inputs, and --dim gives 3"));
}

TEST_F(SizedModel, BenchSaysWhichSizeItTimedAndProfilesThatVariant) {
  for (const std::string& host : hosts) {
    ASSERT_EQ(shell("$nettune bench m.ntm --runs 20 --profile" + host), 0) << err;
    EXPECT_TRUE(contains(out, "at batch=1 past=0 sequence=5 total=5"));
    EXPECT_TRUE(contains(out, "report_prompt") && !contains(out, "report_step")) << out;
    ASSERT_EQ(shell("$nettune bench m.ntm --runs 20 --profile --dim past=7 --json" + host), 0) << err;
    EXPECT_TRUE(contains(out, R"("dims":{"batch":1,"past":7,"sequence":1,"total":8})"));
    EXPECT_TRUE(contains(out, R"("name":"report_step","weight":1,"flops":null)") && !contains(out, "report_prompt"))
        << out;
  }
  EXPECT_EQ(shell("$nettune bench m.ntm --dim sequence=1000000000000"), 2);
  EXPECT_TRUE(contains(err, "the model takes 0..5"));
  EXPECT_EQ(shell("$nettune bench m.ntm --dim length=1"), 2);
  EXPECT_TRUE(contains(err, "it has: batch, sequence, past, total"));
}

TEST_F(SizedModel, InspectShowsDimensionsTypicalSizesAndState) {
  ASSERT_EQ(shell("$nettune inspect m.ntm"), 0) << err;
  for (const char* part :
       {"batch=1,2,4", "past=0..7", "\"y\" float32 batch x (past + sequence)",
        "\"cache\" float32 batch x past, grows in place", "Near batch=1 past=4 sequence=1 total=5:"}) {
    EXPECT_TRUE(contains(out, part));
  }
  ASSERT_EQ(shell("$nettune inspect m.ntm --json"), 0) << err;
  EXPECT_TRUE(contains(out, R"({"name":"report","type":"float32","shape":[4,2],"axes":["batch",""]})"));
  EXPECT_TRUE(contains(out, R"({"name":"past","least":0,"most":7,"listed":[]})"));
}

}  // namespace
}  // namespace nt::testing
