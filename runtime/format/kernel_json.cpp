#include "runtime/format/kernel_json.hpp"

#include <algorithm>
#include <array>

namespace nt::runtime {
namespace {

/// In the order of Formula::Op. A constant is written with no name.
constexpr std::array<std::string_view, 7> op_names{"", "dimension", "add", "multiply", "divide", "min", "max"};

Formula read_formula(const ExactJson& in, int depth) {
  const auto refuse = [](const std::string& problem) {
    throw ExactJson::other_error::create(501, "a formula " + problem, nullptr);
  };
  if (depth > max_formula_depth) refuse("is nested too deeply");
  if (!in.is_array()) return {Formula::Op::constant, in.get<int64_t>()};
  const auto name = std::find(op_names.begin() + 1, op_names.end(), in.at(0).get<std::string>());
  if (name == op_names.end()) refuse("has an unknown operation");
  const auto op = static_cast<Formula::Op>(name - op_names.begin());
  if (in.size() != (op == Formula::Op::dimension ? 2 : 3)) refuse("has the wrong number of operands");
  if (op == Formula::Op::dimension) return {op, in[1].get<int64_t>()};
  Formula formula{op};
  for (const size_t i : {1, 2}) formula.operands.push_back(read_formula(in[i], depth + 1));
  return formula;
}

}  // namespace

void to_json(ExactJson& out, const Formula& formula) {
  if (formula.op == Formula::Op::constant) {
    out = formula.value;
    return;
  }
  out = ExactJson::array({op_names.at(static_cast<size_t>(formula.op))});
  if (formula.op == Formula::Op::dimension) out.push_back(formula.value);
  for (const Formula& operand : formula.operands) out.push_back(operand);
}

void from_json(const ExactJson& in, Formula& formula) { formula = read_formula(in, 1); }

}  // namespace nt::runtime
