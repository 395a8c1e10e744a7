#include "graph/task/task.hpp"

#include <fmt/format.h>

#include <unordered_set>

#include "graph/base/hash.hpp"
#include "graph/expr/contraction.hpp"
#include "graph/expr/fragility.hpp"
#include "graph/expr/print.hpp"
#include "graph/expr/rewrite.hpp"

namespace nt {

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
  const auto is_constant = [&](int id) { return id < std::ssize(task.inputs) && task.inputs[id].constant; };
  std::string text;
  for (const Stage& stage : task.stages) {
    for (const Expr& reduction : reductions_in(stage.body)) {
      const Contraction found = describe_reduction(stage.axes, reduction);
      text += fmt::format("{} of {} over {} windows and {} other axes:", to_string(reduction->reducer),
                          to_string(reduction->args[0]->op), found.windows.size(), found.depth.size());
      for (const Expr& load : found.loads()) text += is_constant(load->tensor.id) ? "constant;" : "data;";
    }
  }
  return stable_hash(text);
}

bool is_dense_convolution(const Task& task) {
  const std::optional<Contraction> sum = find_contraction(task.stages[0].axes, task.stages[0].body);
  return task.stages.size() == 1 && sum && sum->is_product() && !sum->windows.empty() && !sum->depth.empty();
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
  for (const auto& [tensor, constant] : task.inputs) text += declaration(constant ? "constant" : "input", tensor);
  for (const Stage& stage : task.stages) text += print(stage);
  return text + (task.fragile ? "a later task takes the sum to a step or a singularity\n" : "");
}

}  // namespace nt
