#include <fmt/format.h>
#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <sstream>

#include "frontend/onnx/import.hpp"
#include "frontend/onnx/operators.hpp"
#include "frontend/tensorflow/operators.hpp"
#include "frontend/tensorflow/walker.hpp"

namespace nt {
namespace {

std::string operator_page() {
  std::map<std::string_view, std::string> families;
  std::string limits;
  for (const auto& [name, op] : onnx::operator_table()) {
    std::string& names = families[op.family];
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
    if (!op.limits.empty()) limits += fmt::format("| {} | {} |\n", name, op.limits);
  }
  std::string page = fmt::format(
      "# ONNX operators\n\nThe {} operators that import, in operator sets {} to {}. This page is generated from the "
      "importer.\n\n| Family | Operators |\n|---|---|\n",
      onnx::operator_table().size(), oldest_onnx_opset, newest_onnx_opset);
  for (const auto& [family, names] : families) page += fmt::format("| {} | {} |\n", family, names);
  return page + "\n## Limits\n\nConstant means that it depends on no input's values; it may depend on shapes.\n\n" +
         "| Operator | Limit |\n|---|---|\n" + limits;
}

TEST(OperatorTable, TheDocsListWhatTheImporterSupports) {
  std::stringstream committed;
  committed << std::ifstream(NETTUNE_SOURCE_DIR "/docs/onnx-operators.md").rdbuf();
  const std::string generated = NETTUNE_BINARY_DIR "/onnx-operators.md";
  std::ofstream(generated) << operator_page();
  EXPECT_TRUE(committed.str() == operator_page()) << "docs/onnx-operators.md is stale: replace it with " << generated;
}

TEST(OperatorTable, TheDocsListTheTensorFlowOperators) {
  std::stringstream committed;
  committed << std::ifstream(NETTUNE_SOURCE_DIR "/docs/tensorflow.md").rdbuf();
  std::string table = "| Family | Operators |\n|---|---|\n";
  std::map<std::string_view, std::set<std::string_view>> families;
  for (const std::string_view name : tensorflow::control_operators()) families["calls and control flow"].insert(name);
  for (const auto& [name, op] : tensorflow::operator_table()) families[op.family].insert(name);
  for (const auto& [family, names] : families) table += fmt::format("| {} | {} |\n", family, fmt::join(names, ", "));
  EXPECT_NE(committed.str().find(table + "\n"), std::string::npos) << "docs/tensorflow.md needs the table\n" << table;
}

}  // namespace
}  // namespace nt
