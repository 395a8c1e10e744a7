#include "graph/passes/partition.hpp"

#include <algorithm>
#include <unordered_map>

#include "graph/expr/contraction.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/passes/passes.hpp"

namespace nt {
namespace {

/// Only Winograd's algorithm changes the terms of a sum, so no other task needs a key of its own for being fragile.
bool is_dense_convolution(const Task& task) {
  const std::optional<Contraction> sum = find_contraction(task.stages[0].axes, task.stages[0].body);
  return task.stages.size() == 1 && sum && sum->is_product() && !sum->windows.empty() && !sum->depth.empty();
}

/// Renumbers a group's tensors from zero, and notes in `call` which of the graph's they are.
Task cut_task(const Dataflow& flow, const std::vector<int>& group, Call& call) {
  Task task;
  std::map<int, int> local;
  for (const int id : group) {
    for (const Expr& load : find_all(flow.stages.at(id).body, Op::load)) {
      const Tensor& tensor = load->tensor;
      if (std::ranges::count(group, tensor.id) > 0 || !local.emplace(tensor.id, local.size()).second) continue;
      task.inputs.push_back({{local[tensor.id], tensor.type, tensor.shape}, flow.graph.is_constant(tensor)});
      call.inputs.push_back(tensor.id);
    }
  }
  for (const int id : group) {
    Stage stage = flow.stages.at(id);
    stage.body = renumber_tensors(stage.body, [&](int used) { return local.at(used); });
    stage.tensor.id = local.emplace(id, local.size()).first->second;
    task.stages.push_back(std::move(stage));
  }
  call.output = group.back();
  return task;
}

}  // namespace

Partition partition(Graph graph) {
  Dataflow flow = make_dataflow(std::move(graph));
  absorb_views(flow);
  recognise_gelu(flow);
  hoist_scales(flow);
  fuse_stages(flow);
  fold_affine(flow);
  order_operands(flow);
  choose_layouts(flow);
  fold_constants(flow);
  const std::set<int> fragile = find_fragile_sums(flow);
  const std::vector<std::vector<int>> groups = group_stages(flow);
  pivot_lone_means(flow, groups);

  Partition result;
  std::unordered_map<std::string, int> by_definition;
  for (const std::vector<int>& group : groups) {
    Call call;
    Task cut = cut_task(flow, group, call);
    cut.fragile = fragile.contains(call.output) && is_dense_convolution(cut) && !has_fragile_sum(cut);
    const auto [entry, added] = by_definition.emplace(serialize(cut), result.tasks.size());
    if (added) {
      // Read back, so that this process plans exactly the task that the builder and the log see.
      Task task = deserialize_task(entry->first);
      task.name = name_task(flow, group);
      std::string key = task_key(task);
      result.tasks.push_back({std::move(task), std::move(key), 0});
    }
    call.task = entry->second;
    ++result.tasks[call.task].weight;
    result.calls.push_back(std::move(call));
  }
  result.graph = std::move(flow.graph);
  return result;
}

}  // namespace nt
