#include <gtest/gtest.h>

#include <functional>

#include "frontend/inputs.hpp"
#include "frontend/load.hpp"
#include "frontend/onnx/operators.hpp"
#include "runtime/error.hpp"
#include "tests/frontend/harness.hpp"

namespace nt::testing {
namespace {

using Reals = std::vector<double>;

::testing::AssertionResult refuses(const std::function<void()>& action, const std::vector<std::string>& phrases) {
  try {
    action();
  } catch (const InputError& error) {
    const std::string message = error.what();
    for (const std::string& phrase : phrases) {
      if (message.find(phrase) == std::string::npos)
        return ::testing::AssertionFailure() << "no \"" << phrase << "\" in: " << message;
    }
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "it was accepted";
}

Graph import_text(const std::string& text, const ImportOptions& options = {}, int opset = 17) {
  return import_onnx_bytes(model_from_text(text, opset), options);
}

::testing::AssertionResult refuses(const std::string& text, const std::vector<std::string>& phrases,
                                   const ImportOptions& options = {}, int opset = 17) {
  return refuses([&] { import_text(text, options, opset); }, phrases);
}

/// The first output, for a graph of one input.
Reals run(const Graph& graph, const Reals& values) {
  const Tensor& input = graph.inputs().at(0).tensor;
  return run_graph(graph, {Array::of_reals(input.type, input.shape, values)})[0].reals();
}

const std::string relu = "g (float[2] x) => (float[2] y) { y = Relu(x) }";

TEST(ModelFile, ContentDecidesTheFormat) {
  const ScratchFolder folder;
  EXPECT_EQ(run(load_model_file(folder.write("model.txt", model_from_text(relu))), {-1, 2}), (Reals{0, 2}));
}

TEST(ModelFile, WhatIsNotAModelIsNamed) {
  const ScratchFolder folder;
  const auto file = [&](std::string_view bytes) {
    return [&, bytes] { load_model_file(folder.write("m.onnx", bytes)); };
  };
  EXPECT_TRUE(refuses([&] { load_model_file(folder.path / "absent.onnx"); }, {"absent.onnx does not exist"}));
  EXPECT_TRUE(refuses([&] { load_model_file(folder.path); }, {"is a folder"}));
  EXPECT_TRUE(refuses(file(""), {"m.onnx is empty"}));
  EXPECT_TRUE(refuses(file("version https://git-lfs.github.com/spec/v1\n"), {"Git LFS pointer", "git lfs pull"}));
  EXPECT_TRUE(refuses(file("some notes\n"), {"not an ONNX model"}));
  EXPECT_TRUE(refuses(file("PK\x03\x04"), {"ZIP archive"}));
}

TEST(ModelFile, EveryTruncationIsRefused) {
  const std::string bytes = model_from_fields(R"(graph { node { op_type: "Relu" input: "x" output: "y" }
      input { name: "x" type { tensor_type { elem_type: 1 shape {} } } } output { name: "y" } })");
  ASSERT_NO_THROW(import_onnx_bytes(bytes));
  for (size_t size = 1; size < bytes.size(); ++size) {
    EXPECT_TRUE(refuses([&] { import_onnx_bytes(bytes.substr(0, size)); }, {"truncated"})) << size;
  }
}

std::string with_weights(const std::string& tensor) {
  return model_from_fields(R"(graph { output { name: "w" } initializer { name: "w" )" + tensor + " } }");
}

TEST(Weights, BadOnesAreNamed) {
  const auto weights = [](const std::string& tensor) { return [=] { import_onnx_bytes(with_weights(tensor)); }; };
  EXPECT_TRUE(refuses(weights("data_type: 1 dims: 2 raw_data: 'abcd'"), {"\"w\"", "4 bytes", "needs 8"}));
  EXPECT_TRUE(refuses(weights("data_type: 1 dims: 1000000000 float_data: 1"), {"\"w\"", "1 values"}));
  EXPECT_TRUE(refuses(weights("data_type: 1 dims: 4294967296 dims: 4294967296"), {"\"w\""}));
  EXPECT_TRUE(refuses(weights("data_type: 1 dims: -2"), {"\"w\""}));
  EXPECT_TRUE(refuses(weights("data_type: 17 raw_data: 'a'"), {"float8e4m3fn"}));
  EXPECT_TRUE(refuses(weights("data_type: 99 raw_data: 'a'"), {"99"}));
}

TEST(Weights, ExternalOnesAreReadFromTheModelsFolderOnly) {
  const ScratchFolder folder;
  const std::string data("?\x01\x00\x02\x00", 5);
  folder.write("model/w.bin", data);
  std::filesystem::create_symlink(folder.write("outside.bin", data), folder.path / "model/link.bin");
  const auto stored_in = [&](const std::string& location, const std::string& offset = "1") {
    const std::string bytes =
        with_weights("data_type: 5 dims: 2 data_location: EXTERNAL external_data { key: 'location' value: '" +
                     location + "' } external_data { key: 'offset' value: '" + offset + "' }");
    return [&, bytes] { return load_model_file(folder.write("model/m.onnx", bytes)); };
  };
  EXPECT_EQ(run_graph(stored_in("w.bin")(), {})[0].reals(), (Reals{1, 2}));
  EXPECT_TRUE(refuses(stored_in("gone.bin"), {"gone.bin is missing"}));
  EXPECT_TRUE(refuses(stored_in("w.bin", "2"), {"w.bin is truncated"}));
  EXPECT_TRUE(refuses(stored_in("w.bin", "-1"), {"not an offset"}));
  for (const std::string& location :
       {std::string("../outside.bin"), std::string("link.bin"), (folder.path / "outside.bin").string()}) {
    EXPECT_TRUE(refuses(stored_in(location), {"outside the model's folder"}));
  }
}

TEST(Weights, AnExternalLengthOfZeroIsNoLength) {
  const ScratchFolder folder;
  folder.write("w.bin", std::string("\x01\x00\x02\x00\x03\x00", 6));
  const auto values = [&](const std::string& count, const std::string& location) {
    const std::string bytes = with_weights("data_type: 5 dims: " + count +
                                           " data_location: EXTERNAL external_data { key: 'location' value: '" +
                                           location + "' } external_data { key: 'length' value: '0' }");
    return interpret(load_model_file(folder.write("m.onnx", bytes)), {})[0].reals();
  };
  EXPECT_EQ(values("2", "w.bin"), (Reals{1, 2}));
  EXPECT_EQ(values("0", "never_written.bin"), Reals{});
  EXPECT_TRUE(refuses([&] { values("4", "w.bin"); }, {"w.bin is truncated"}));
}

const std::string symbolic =
    "g (float[batch, sequence] a, float[batch, 1] b) => (float[batch, sequence] y) { y = Add(a, b) }";

TEST(InputShapes, OpenOnesComeWithTheFlagsThatFixThem) {
  EXPECT_TRUE(refuses(symbolic, {"input \"a\" has the symbolic dimensions batch and sequence\n"
                                 "  fix them with: --dim batch=1 --dim sequence=128"}));
  EXPECT_TRUE(refuses("g (float[-1, 3] x) => (float[1, 3] y) { y = Relu(x) }", {"--shape x=1x3"}));
}

TEST(InputShapes, SuggestedFlagsImportAndAreCalledAGuess) {
  const auto cached = [](const std::string& total) {
    const std::string text =
        R"(g (float[1, sequence] x, float[1, past] cache, float[1, QQQQQQQQQQQQQQQ] mask) => (float[] y) {
        all = Concat<axis = 1>(cache, x)  y = Mul(all, mask) })";
    // The text form cannot spell every name, so one of the same length is put into the bytes.
    std::string bytes = model_from_text(text);
    bytes.replace(bytes.find("QQQ"), total.size(), total);
    return bytes;
  };
  const auto import = [&](const std::string& total, const ImportOptions& options = {}) {
    return [=] { import_onnx_bytes(cached(total), options); };
  };
  EXPECT_TRUE(refuses(import("past + sequence"),
                      {"--dim sequence=128 --dim past=128 --dim 'past + sequence=256'\n", "only a guess"}));
  EXPECT_NO_THROW(import("past + sequence", {.dims = {{"sequence", 1}, {"past", 6}}})());
  EXPECT_TRUE(refuses(import("total_in_tokens", {.dims = {{"sequence", 2}, {"total_in_tokens", 12}}}),
                      {"with: --dim past=10\n"}));
  const std::string colours = R"(g (float[1, c, 8, 8] x, float[4, 3, 1, 1] w) => (float[] y) { y = Conv(x, w) })";
  EXPECT_TRUE(refuses(colours, {"with: --dim c=3\n"}));
}

TEST(InputShapes, NoSizesAreSuggestedWhereNoGuessImports) {
  EXPECT_TRUE(refuses("g (float[n, -1] x, float[777, 2] w) => (float[] y) { y = MatMul(x, w) }",
                      {"with: --shape x=NxN\n", "no guess", "cannot multiply"}));
}

TEST(InputShapes, AreFixedByNameOrByShape) {
  EXPECT_EQ(import_text(symbolic, {.dims = {{"batch", 2}, {"sequence", 5}}}).outputs()[0].tensor.shape, (Shape{2, 5}));
  EXPECT_EQ(import_text(symbolic, {.shapes = {{"a", {3, 4}}}}).inputs()[1].tensor.shape, (Shape{3, 1}));
}

TEST(InputShapes, OptionsThatDoNotFitAreRefused) {
  EXPECT_TRUE(refuses(symbolic, {"\"btach\"", "batch and sequence"}, {.dims = {{"btach", 1}}}));
  EXPECT_TRUE(refuses(symbolic, {"no input \"c\""}, {.shapes = {{"c", {1}}}}));
  EXPECT_TRUE(refuses(symbolic, {"declares [batch, 1]"}, {.shapes = {{"b", {1, 2}}}}));
  EXPECT_TRUE(refuses(symbolic, {"disagrees"}, {.shapes = {{"a", {3, 4}}}, .dims = {{"batch", 2}}}));
}

const std::string unsupported = R"(g (float[2] x, float[n] other) => (float[2] y) {
  early = Neg(x)  a = Det(early)  b = Det(a)  c = Unique(b)  y = local.Mystery(c, other) })";

TEST(Refusal, ListsEveryUnsupportedOperator) {
  EXPECT_TRUE(refuses(unsupported, {"2 unsupported operators", "Det: 2 nodes", "\"a\"", "local.Mystery: 1 node"}));
}

TEST(Refusal, AdvisesToEndTheGraphOnlyWhereThatLeavesTheNetwork) {
  EXPECT_TRUE(refuses(unsupported, {"--output-name for \"early\""}));
  const std::string inside = "g (float[2, 2] x) => (y) { a = Neg(x)  b = Det(a)  y = MatMul(b, x) }";
  EXPECT_TRUE(refuses(inside, {"\"b\"\n  define them as custom operators"}));
  EXPECT_TRUE(refuses("g (float[2] x) => (y) { y = com.microsoft.nchwc.ReorderInput(x) }", {"ORT_ENABLE_EXTENDED"}));
}

TEST(Outputs, ChosenOnesDropWhatTheyDoNotNeed) {
  const Graph graph = import_text(unsupported, {.output_names = {"early"}});
  EXPECT_EQ(graph.inputs().size(), 1);
  EXPECT_EQ(run(graph, {1, -2}), (Reals{-1, 2}));
  EXPECT_TRUE(refuses(relu, {"no tensor \"z\"", "\"y\""}, {.output_names = {"z"}}));
}

TEST(Refusal, NamesWhatIsWrongWithAGraph) {
  const auto body = [](const std::string& nodes) {
    return "g (float[2] x, int64[1] n) => (float[2] y) { " + nodes + " }";
  };
  EXPECT_TRUE(refuses(body("a = Add(x, y)  y = Relu(a)"), {"cycle"}));
  EXPECT_TRUE(refuses(body("y = Add(x, ghost)"), {"\"ghost\" is missing"}));
  EXPECT_TRUE(refuses(body("y = Relu(x)  y = Neg(x)"), {"\"y\" is defined twice"}));
  EXPECT_TRUE(refuses(body("y = Relu<slope = 2>(x)"), {"(Relu)", "\"slope\" is not supported"}));
  EXPECT_TRUE(refuses(body("y = Relu(x, x)"), {"input 1"}));
  EXPECT_TRUE(refuses(body("y, z = Relu(x)"), {"output 1"}));
  EXPECT_TRUE(refuses(body("y = Add(x, n)"), {"(Add)", "int64"}));
  EXPECT_TRUE(refuses(body("y = Shape(x)"), {"declared as float32"}));
  EXPECT_TRUE(refuses(body("m = Abs(n)  y = Unsqueeze(x, m)"), {"--value", "values of input \"n\""}));
  EXPECT_TRUE(refuses(body("r = Constant<value_ints = [4611686018427387904]>()  y = Tile(x, r)"), {"(Tile)"}));
  EXPECT_TRUE(refuses(body("i = Constant<value_ints = [0, 2]>()  y = Gather(x, i)"), {"index 2 is out of range"}));
  EXPECT_TRUE(refuses(relu, {"operator set 6"}, {}, 6));
  EXPECT_TRUE(refuses(relu, {"operator set 30"}, {}, 30));
}

TEST(Import, AnIndexOutOfRangeIsAnErrorAtRunTime) {
  const Graph graph =
      import_text("g (int64[1] i) => (float[1] y) { t = Constant<value_floats = [5.0, 6.0]>()  y = Gather(t, i) }");
  EXPECT_EQ(run(graph, {-2}), Reals{5});
  for (const double index : {2., -3., 0x1p32, -0x1p32, 0x1p62, -0x1p63}) {
    try {
      run(graph, {index});
      ADD_FAILURE() << index << " was accepted";
    } catch (const runtime::Error& error) {
      EXPECT_EQ(error.status(), NETTUNE_INDEX_OUT_OF_RANGE);
    }
  }
}

TEST(Import, NodesMayComeInAnyOrder) {
  EXPECT_EQ(run(import_text("g (float[2] x) => (float[2] y) { y = Relu(a)  a = Neg(x) }"), {1, -2}), (Reals{0, 2}));
}

TEST(Import, HalfPrecisionIsComputedInSingleButACastRounds) {
  EXPECT_EQ(run(import_text("g (float16[1] x) => (float16[1] y) { s = Mul(x, x)  y = Div(s, x) }"), {1024}),
            Reals{1024});
  const std::string there_and_back = "g (float[1] x) => (float[1] y) { h = Cast<to = 10>(x)  y = Cast<to = 1>(h) }";
  EXPECT_EQ(run(import_text(there_and_back), {2049}), Reals{2048});
  EXPECT_EQ(import_text(there_and_back, {.output_names = {"h"}}).outputs()[0].tensor.type, DType::f16);
}

TEST(Functions, AreInlinedWithTheirAttributes) {
  const Graph graph =
      import_text(R"(g (float[2] x) => (float[2] y) { a = local.Outer<gain = 0.5>(x)  y = local.Outer<gain = 3.0>(a) }
      <domain: "local", opset_import: ["" : 17, "local" : 1]> Outer<gain>(x) => (y) { y = local.Inner<slope: float = @gain>(x) }
      <domain: "local", opset_import: ["" : 17]> Inner<slope>(x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) })");
  EXPECT_EQ(run(graph, {-2, 2}), (Reals{-3, 2}));
}

TEST(Functions, OverloadsAndDefaultsOfNewerFilesAreRead) {
  // Protocol Buffers by hand: the linked message classes do not have these fields.
  const auto field = [](int number, const std::string& bytes) {
    return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
  };
  const std::string ports = field(1, "x") + field(2, "y");
  const auto function = [&](const std::string& rest) {
    return "\xca" +
           field(0, field(1, "F") + field(4, "x") + field(5, "y") + field(10, "local") + rest).replace(0, 1, "\x01");
  };
  const std::string real_type = "\xa0\x01\x01";
  const std::string reference = field(1, "alpha") + real_type + "\xaa\x01\x01g";
  const std::string two = field(1, "g") + real_type + std::string("\x15\x00\x00\x00\x40", 5);
  const std::string bytes =
      model_from_fields(
          R"(graph { input { name: "x" type { tensor_type { elem_type: 1 shape {} } } } output { name: "y" } })") +
      field(7, field(1, ports + field(4, "F") + field(7, "local") + field(8, "leaky"))) +
      function(field(13, "leaky") + field(11, two) + field(7, ports + field(4, "LeakyRelu") + field(5, reference))) +
      function(field(7, ports + field(4, "Neg")));
  EXPECT_EQ(run(import_onnx_bytes(bytes), {-3}), Reals{-6});
}

TEST(Functions, OneThatCallsItselfIsRefused) {
  EXPECT_TRUE(refuses(R"(g (float[2] x) => (float[2] y) { y = local.F(x) }
      <domain: "local", opset_import: ["local" : 1]> F(x) => (y) { y = local.F(x) })",
                      {"call themselves"}));
}

TEST(ControlFlow, OnlyTheTakenBranchIsImported) {
  const auto branching = [](const std::string& size) {
    return "g (float[" + size + R"(] x) => (float[2] y) {
        n = Size(x)  two = Constant<value_int = 2>()  c = Equal(n, two)
        y = If<then_branch = t () => (float[2] a) { a = Neg(x) }, else_branch = e () => (float[2] b) { b = Det(x) }>(c) })";
  };
  EXPECT_EQ(run(import_text(branching("2")), {1, 2}), (Reals{-1, -2}));
  EXPECT_TRUE(refuses(branching("3"), {"unsupported operator", "Det"}));
}

TEST(ControlFlow, ALoopOverASequenceIsUnrolled) {
  const Graph graph = import_text(R"(g (float[3] x) => (float[3] y) {
      parts = SplitToSequence(x)  n = SequenceLength(parts)  yes = Cast<to = 9>(n)  front = Constant<value_int = 0>()
      none = SequenceEmpty()
      all = Loop<body = b (int64 i, bool c, float[1] s) => (bool d, float[1] t) {
        d = Identity(c)  item = SequenceAt(parts, i)  twice = Add(item, item)  t = SequenceInsert(s, twice, front)
      }>(n, yes, none)
      y = ConcatFromSequence<axis = 0>(all) })");
  EXPECT_EQ(run(graph, {1, 2, 3}), (Reals{6, 4, 2}));
}

TEST(Import, AVeryLongChainInReverseOrderNeedsNoDeepStack) {
  constexpr int length = 50'001;
  std::string text = "g (float[1] t0) => (float[1] t" + std::to_string(length) + ") {";
  for (int i = length; i > 0; --i) text += " t" + std::to_string(i) + " = Neg(t" + std::to_string(i - 1) + ")";
  const Graph graph = import_text(text + " }");
  EXPECT_EQ(interpret(graph, {Array::of_reals(DType::f32, {1}, {3})})[0].reals(), Reals{-3});
}

TEST(Import, EveryListedOperatorRefusesANodeWithNoOperands) {
  ASSERT_GT(onnx::operator_table().size(), 150);
  for (const auto& [listed, op] : onnx::operator_table()) {
    if (listed == "OptionalHasElement") continue;
    const std::string name(listed);
    try {
      import_onnx_bytes(
          model_from_fields("graph { node { op_type: '" + name + "' output: 'y' } output { name: 'y' } }"));
      ADD_FAILURE() << name << " was accepted";
    } catch (const InputError& error) {
      EXPECT_EQ(std::string(error.what()).find("unsupported operator"), std::string::npos) << error.what();
    }
  }
}

}  // namespace
}  // namespace nt::testing
