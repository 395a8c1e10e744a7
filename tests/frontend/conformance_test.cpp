// Runs folders of models with inputs and right answers, laid out as ONNX's own tests are.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "frontend/onnx/model.hpp"
#include "tests/frontend/harness.hpp"
#include "tests/support/files.hpp"

namespace nt::testing {
namespace {

namespace fs = std::filesystem;

/// What an element near zero is measured against: a hundredth of the largest, but no more than the median of those that
/// are not zero, so that a few huge values hide nothing.
double least_scale(const Array& expected) {
  std::vector<double> sizes;
  for (const double value : expected.reals()) {
    if (std::isfinite(value) && value != 0) sizes.push_back(std::abs(value));
  }
  std::ranges::sort(sizes);
  return sizes.empty() ? 0 : std::min(sizes.back() / 100, sizes[sizes.size() / 2]);
}

/// How integers are compared. A quantised value that is nearly a tie may round either way, which few are.
enum class Integers : uint8_t { exact, near_ties_may_differ };
constexpr int64_t elements_per_near_tie = 100;

/// Empty if they agree, element by element. Each float may be off by a share of its own size.
std::string mismatch(const Array& actual, const Array& expected, Integers integers) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return fmt::format("is {} {}, not {} {}", to_string(actual.type()), to_string(actual.shape()),
                       to_string(expected.type()), to_string(expected.shape()));
  }
  const double tolerance = expected.type() == DType::bf16 ? 2e-2 : expected.type() == DType::f16 ? 4e-3 : 1e-3;
  const double scale = least_scale(expected);
  int64_t near_ties = integers == Integers::exact ? 0 : ceil_div(expected.size(), elements_per_near_tie);
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double got = actual.real(i);
    const double wanted = expected.real(i);
    bool right = got == wanted || (std::isnan(got) && std::isnan(wanted));
    if (std::isfinite(wanted)) right = std::abs(got - wanted) <= tolerance * (std::abs(wanted) + scale);
    if (!is_float(expected.type())) {
      right = actual.integer(i) == expected.integer(i) || (std::abs(got - wanted) == 1 && near_ties-- > 0);
    }
    if (!right) return fmt::format("has {} at position {}, not {}", got, i, wanted);
  }
  return "";
}

Array read_data(const fs::path& folder, std::string_view kind, size_t number) {
  return read_tensor_file(folder / "test_data_set_0" / fmt::format("{}_{}.pb", kind, number));
}

std::map<std::string, Array> read_inputs(const fs::path& folder) {
  const onnx::GraphDef graph = onnx::read_model(folder / "model.onnx").graph;
  std::map<std::string, Array> inputs;
  for (const onnx::PortDef& port : graph.inputs) {
    if (!port.is_tensor) return {};
    if (std::ranges::count(graph.initializers, port.name, &onnx::TensorDef::name) > 0) continue;
    inputs.emplace(port.name, read_data(folder, "input", inputs.size()));
  }
  return inputs;
}

/// Inputs that an error asks for with --value get their values, and no others.
Graph import_case(const fs::path& folder, const std::map<std::string, Array>& inputs) {
  ImportOptions options{.max_count = 64};
  for (const auto& [name, values] : inputs) {
    const std::vector<int64_t> shape = values.shape();
    options.shapes[name] = {shape.begin(), shape.end()};
  }
  while (true) {
    try {
      return import_onnx(folder / "model.onnx", options);
    } catch (const InputError& error) {
      const std::string message = error.what();
      const size_t names = std::min(message.find("depends on the values of input"), message.find("fix the input"));
      const size_t known = options.values.size();
      for (const auto& [name, values] : inputs) {
        if (message.find('"' + name + '"', names) != std::string::npos) options.values[name] = values;
      }
      if (options.values.size() == known) throw;
    }
  }
}

struct Tally {
  int passed = 0;
  int refused = 0;
};

/// A case may be refused at import. Once it is imported, it has to run and be right.
void check_case(const fs::path& folder, Integers integers, Tally& tally) {
  const std::string name = folder.filename();
  std::map<std::string, Array> inputs;
  Graph graph;
  try {
    inputs = read_inputs(folder);
    graph = import_case(folder, inputs);
  } catch (const InputError& error) {
    std::string reason = error.what();
    std::ranges::replace(reason, '\n', ' ');
    fmt::print("refused {}: {}\n", name, reason);
    ++tally.refused;
    return;
  }
  std::vector<Array> fed;
  for (const Port& port : graph.inputs()) fed.push_back(inputs.at(port.name));
  const std::vector<Array> outputs = run_graph(graph, fed);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string problem = mismatch(outputs[i], read_data(folder, "output", i), integers);
    ASSERT_TRUE(problem.empty()) << name << ": output " << graph.outputs()[i].name << " " << problem;
  }
  ++tally.passed;
}

Tally check_cases(const fs::path& root, Integers integers) {
  Tally tally;
  for (const fs::path& folder : std::set<fs::path>(fs::directory_iterator(root), fs::directory_iterator())) {
    try {
      check_case(folder, integers, tally);
    } catch (const std::exception& error) {
      ADD_FAILURE() << folder.filename().string() << ": " << error.what();
    }
  }
  fmt::print("{} passed, {} refused\n", tally.passed, tally.refused);
  return tally;
}

/// Runs a script of peer/, which writes cases into the folder that it is given, and checks those.
Tally check_written_cases(std::string_view script, std::string_view options = "", Integers integers = Integers::exact) {
  const ScratchFolder cases;
  const std::string command = fmt::format("'{}' -B '{}/tests/frontend/peer/{}' '{}' {}", std::getenv("NETTUNE_PYTHON"),
                                          NETTUNE_SOURCE_DIR, script, cases.path.string(), options);
  EXPECT_EQ(std::system(command.c_str()), 0);
  return check_cases(cases.path, integers);
}

TEST(Conformance, OnnxNodeTestsPassOrAreRefused) {
  if (!std::getenv("NETTUNE_PYTHON")) GTEST_SKIP() << "set NETTUNE_PYTHON to a Python that has onnx and onnxruntime";
  EXPECT_GE(check_written_cases("write_node_tests.py").passed, 1960);
}

TEST(Conformance, HardCasesAndRandomNodesAgreeWithOnnxRuntime) {
  if (!std::getenv("NETTUNE_PYTHON")) GTEST_SKIP() << "set NETTUNE_PYTHON to a Python that has onnx and onnxruntime";
  const char* networks = std::getenv("NETTUNE_TEST_SEEDS");
  const Tally tally = check_written_cases("write_cases.py", fmt::format("--networks {}", networks ? networks : "150"));
  EXPECT_GT(tally.passed, 0);
  EXPECT_EQ(tally.refused, 0);
}

TEST(Conformance, QuantisedNodesAreWithinOneStep) {
  if (!std::getenv("NETTUNE_PYTHON")) GTEST_SKIP() << "set NETTUNE_PYTHON to a Python that has onnx and onnxruntime";
  const char* count = std::getenv("NETTUNE_TEST_SEEDS");
  const Tally tally = check_written_cases("write_quantised_cases.py", fmt::format("--count {}", count ? count : "10"),
                                          Integers::near_ties_may_differ);
  EXPECT_GT(tally.passed, 0);
  EXPECT_EQ(tally.refused, 0);
}

TEST(Conformance, QuantisedNetworksWhoseScalesArePowersOfTwoAreExact) {
  if (!std::getenv("NETTUNE_PYTHON")) GTEST_SKIP() << "set NETTUNE_PYTHON to a Python that has onnx and onnxruntime";
  const char* networks = std::getenv("NETTUNE_TEST_SEEDS");
  const Tally tally =
      check_written_cases("write_quantised_cases.py", fmt::format("--networks {}", networks ? networks : "50"));
  EXPECT_GT(tally.passed, 0);
  EXPECT_EQ(tally.refused, 0);
}

}  // namespace
}  // namespace nt::testing
