#include <sys/wait.h>

#include "api/arrays/npz.hpp"
#include "api/network.hpp"
#include "tests/support/files.hpp"
#include "tests/support/records.hpp"

namespace nt::testing {
namespace {

/// Two dense layers with the same weights; the first layer's result is an output too.
Graph two_layers() {
  Graph graph;
  std::vector<double> values(19 * 19);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 7) - 3;
  const Tensor weights = graph.constant(Array::of_reals(DType::f32, {19, 19}, values));
  Tensor x = graph.input("in/x:0", DType::f32, {5, 19});
  for (const char* name : {"hidden", "y"}) {
    const Var k = fresh_var(19);
    x = graph.compute("dense", x.shape, [&](const Indices& i) {
      return reduce(Reducer::sum, {k}, load(x, {i[0], k}) * load(weights, {k, i[1]}));
    });
    graph.output(name, x);
  }
  return graph;
}

class CommandLine : public ::testing::Test {
 protected:
  CommandLine() {
    for (int64_t i = 0; i < x.size(); ++i) x.set_real(i, static_cast<double>(i % 5));
    folder.write("in.npz", to_npz({{"in/x:0", x}}));
    nettune::compile(network, folder / "model.ntm");
  }

  int nettune(const std::string& arguments) {
    const Folder streams;
    const int status = std::system(("cd '" + folder.path() + "' && '" NETTUNE_BINARY_DIR "/nettune' " + arguments +
                                    " >'" + streams / "out" + "' 2>'" + streams / "err" + "'")
                                       .c_str());
    out = read_file(streams / "out");
    err = read_file(streams / "err");
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  Folder folder;
  Array x{DType::f32, {5, 19}};
  nettune::Network network = network_of("", two_layers());
  std::string out, err;
};

TEST_F(CommandLine, RunGivesWhatTheInterpreterGives) {
  folder.write("wide.npz", to_npz({{"in/x:0", Array::of_reals(DType::f64, x.shape(), x.reals())}}));
  ASSERT_EQ(nettune("run model.ntm --inputs wide.npz --outputs out.npz --threads 3"), 0) << err;
  EXPECT_EQ(err, "note: converted input \"in/x:0\" from float64 to float32\n");
  const auto outputs = std::get<0>(read_array_file(folder / "out.npz"));
  const std::vector<Array> expected = interpret(two_layers(), {x});
  EXPECT_EQ(outputs.at("hidden").reals(), expected[0].reals());
  EXPECT_EQ(outputs.at("y").reals(), expected[1].reals());
}

TEST_F(CommandLine, TheCppApiRunsTheSameModel) {
  nettune::Model model = nettune::load(folder / "model.ntm");
  const auto outputs =
      model.run({{model.inputs()[0].name, {NETTUNE_FLOAT32, x.shape(), {x.data(), x.data() + x.byte_count()}}}});
  const Array expected = interpret(two_layers(), {x})[1];
  EXPECT_EQ(Array(DType::f32, x.shape(), outputs.at("y").data.data(), nullptr).reals(), expected.reals());
  EXPECT_THROW(model.run({}), nettune::InputError);
  EXPECT_THROW(nettune::compile(network, folder / "strict.ntm", {.strict = true}), nettune::Failure);
  EXPECT_FALSE(std::filesystem::exists(folder / "strict.ntm"));
}

TEST_F(CommandLine, BadInputGetsOneErrorStatusTwoAndNoOutput) {
  const std::string model = read_file(folder / "model.ntm");
  folder.write("empty", "");
  folder.write("cut.ntm", model.substr(0, model.size() / 2));
  folder.write("name.npz", to_npz({{"x", x}}));
  folder.write("shape.npz", to_npz({{"in/x:0", x.reshaped({19, 5})}}));
  const int entries = folder.entry_count();
  const std::pair<std::string, std::string> cases[] = {
      {"", "no command"},
      {"complie", "\"complie\" is not a command"},
      {"help complie", "\"complie\" is not a command"},
      {"run model.ntm --inputs in.npz --outputs o.npy", "the model has 2 outputs"},
      {"compile absent.onnx -o o", "absent.onnx"},
      {"compile empty -o o", "empty"},
      {"compile in.npz -o o", "in.npz"},
      {"compile resnet-18", "--output"},
      {"compile resnet-18 -o absent/o", "folder does not exist"},
      {"compile resnet-18 -o o --target cpu:abacus", "abacus"},
      {"compile resnet-18 -o o --target cpu:generic", "is not known"},
      {"compile resnet18 -o o", "nettune models"},
      {"compile resnet-18 -o o --threads 0", "--threads"},
      {"compile resnet-18 -o o --log absent.jsonl", "absent.jsonl"},
      {"compile resnet-18 -o o --shape x=1x-3", "\"-3\""},
      {"compile resnet-18 -o o --fast", "--fast"},
      {"show resnet-18 --task 999", "no task 999"},
      {"show resnet-18 --task 0 --stage ir", "the stages are"},
      {"run cut.ntm --inputs in.npz --outputs o", "truncated"},
      {"run in.npz --inputs in.npz --outputs o", "not a compiled"},
      {"run model.ntm --inputs empty --outputs o", "empty is empty"},
      {"run model.ntm --inputs name.npz --outputs o", "\"in/x:0\" is missing"},
      {"run model.ntm --inputs shape.npz --outputs o", "has shape 19x5; the model wants 5x19"},
      {"run model.ntm --inputs in.npz --outputs ./model.ntm", "would replace"},
      {"log merge empty -o model.ntm", "not a nettune log"},
      {"log sort empty -o o", "best and merge"}};
  for (const auto& [arguments, message] : cases) {
    EXPECT_EQ(nettune(arguments), 2) << arguments;
    EXPECT_EQ(err.rfind("error: "), 0) << err;
    EXPECT_TRUE(contains(err, message));
    EXPECT_EQ(out, "");
    EXPECT_EQ(folder.entry_count(), entries) << arguments;
  }
  EXPECT_EQ(read_file(folder / "model.ntm"), model);
}

TEST_F(CommandLine, HelpAndVersionAreCommandsToo) {
  for (const auto& [word, flag] :
       {std::pair("help", "--help"), {"help tune", "tune --help"}, {"version", "--version"}}) {
    ASSERT_EQ(nettune(flag), 0);
    const std::string expected = out;
    EXPECT_NE(expected, "");
    EXPECT_EQ(nettune(word), 0) << err;
    EXPECT_EQ(out, expected);
  }
}

TEST_F(CommandLine, DescribesAndTimesAModel) {
  EXPECT_EQ(nettune("inspect model.ntm"), 0);
  EXPECT_TRUE(contains(out, "\"in/x:0\" float32 5x19"));
  EXPECT_TRUE(contains(out, "default (no-log)"));
  EXPECT_EQ(nettune("bench model.ntm --runs 3 --threads 2 --profile --json"), 0);
  EXPECT_TRUE(contains(out, R"("runs":3,"threads":2,"tasks":[{"id":)"));
  EXPECT_EQ(nettune("doctor"), 0) << err;
}

TEST_F(CommandLine, CompileNamesEachDefaultAndTheCommandThatTunesIt) {
  folder.write("my log", "");
  const std::string arguments = "compile squeezenet-1.1 --log 'my log' --dim batch=1 -o net.ntm --json";
  EXPECT_EQ(nettune(arguments + " --strict"), 1);
  EXPECT_TRUE(contains(err, "not in the log"));
  EXPECT_FALSE(std::filesystem::exists(folder / "net.ntm"));
  EXPECT_EQ(nettune(arguments), 0) << err;
  EXPECT_TRUE(contains(out, R"("schedule":"default","reason":"not-in-log")"));
  EXPECT_TRUE(contains(err, "to tune them: nettune tune squeezenet-1.1 --dim batch=1 --log 'my log'\n"));
  EXPECT_EQ(nettune("bench net.ntm --runs 1"), 0) << err;
}

TEST_F(CommandLine, TheDefaultLogFeedsTheTable) {
  Trial record = trial("a", "", 1, 2.5);
  record.key = nettune::import_model("resnet-18").tasks().tasks[0].key;
  record.setting.target = Builder().describe_target("cpu").name;
  folder.write("one.jsonl", to_line(record) + "torn");
  EXPECT_EQ(nettune("log merge one.jsonl -o one.jsonl"), 2);
  EXPECT_TRUE(read_file(folder / "one.jsonl").ends_with("torn"));
  EXPECT_EQ(nettune("log merge one.jsonl one.jsonl -o nettune.jsonl"), 0);
  EXPECT_TRUE(contains(err, "warning: one.jsonl:2"));
  EXPECT_EQ(nettune("tasks resnet-18 --json --threads 5"), 0);
  EXPECT_TRUE(contains(out, R"("latency_ms":2.5,"trials":1,"failed":0)"));
  EXPECT_TRUE(contains(err, "using the nearest, from --threads 2"));
}

}  // namespace
}  // namespace nt::testing
