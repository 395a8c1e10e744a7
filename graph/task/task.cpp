#include "graph/task/task.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "graph/base/hash.hpp"
#include "graph/expr/fragility.hpp"
#include "graph/expr/print.hpp"
#include "graph/expr/rewrite.hpp"

namespace nt {
namespace {

/// How a load moves as the reduction runs, without any extent.
std::string access_pattern(const Task& task, const Expr& load, const std::vector<Var>& reduction_axes) {
  const int id = load->tensor.id;
  std::string text = id < std::ssize(task.inputs) && task.inputs[id].constant ? "constant" : "data";
  for (const Index& index : load->indices) {
    if (std::ranges::none_of(reduction_axes, [&](const Var& axis) { return index.uses(axis); })) continue;
    text += index.terms().size() == 1 ? " plain" : " window";
  }
  return text;
}

}  // namespace

double flop_count(const Expr& expr) {
  double count = 0;
  std::unordered_set<Expr, ExprHash> counted;
  visit(expr, [&](const Expr& node) {
    if (!counted.insert(node).second) return false;
    if (node->op == Op::reduce) {
      count += static_cast<double>(element_count(extents_of(node->axes))) * (1 + flop_count(node->args[0]));
      return false;
    }
    count += flop_count(node->op);
    return true;
  });
  return count;
}

double flop_count(const Task& task) {
  double count = 0;
  for (const Stage& stage : task.stages) {
    count += static_cast<double>(element_count(stage.tensor.shape)) * flop_count(stage.body);
  }
  return count;
}

std::string family_key(const Task& task) {
  std::string text;
  for (const Stage& stage : task.stages) {
    for (const Expr& reduction : reductions_in(stage.body)) {
      text += fmt::format("{} of {}:", to_string(reduction->reducer), to_string(reduction->args[0]->op));
      for (const Expr& load : find_all(reduction, Op::load)) text += access_pattern(task, load, reduction->axes) + ";";
    }
  }
  return stable_hash(text);
}

bool has_fragile_sum(const Task& task) {
  std::vector<const Stage*> stages;
  for (const Stage& stage : task.stages) stages.push_back(&stage);
  const auto is_constant = [&](const Tensor& tensor) { return task.inputs[tensor.id].constant; };
  return task.fragile || !find_fragile_sums(stages, is_constant).empty();
}

int64_t operand_bytes(const Task& task) {
  const auto bytes = [](const Tensor& tensor) { return element_count(tensor.shape) * byte_size(tensor.type); };
  int64_t total = bytes(task.output());
  for (const TaskInput& input : task.inputs) total += bytes(input.tensor);
  return total;
}

std::string to_string(const Task& task) {
  Printer print;
  std::string text;
  for (const auto& [tensor, constant] : task.inputs) {
    text += fmt::format("{} {}: {} {}\n", constant ? "constant" : "input", print(tensor), to_string(tensor.type),
                        to_string(tensor.shape));
  }
  for (const Stage& stage : task.stages) {
    const std::string axes = print.declare(stage.axes, "i");
    text += fmt::format("{}[{}] = {}\n", print(stage.tensor), axes, print(stage.body));
  }
  return text + (task.fragile ? "a later task takes the sum to a step or a singularity\n" : "");
}

}  // namespace nt
