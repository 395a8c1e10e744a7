#include "graph/passes/dataflow.hpp"

#include <algorithm>

#include "graph/expr/fragility.hpp"
#include "graph/expr/rewrite.hpp"

namespace nt {
namespace {

/// Reshapes and transposes that do not cancel nest their divisions. Past this many terms a copy is cheaper.
constexpr int largest_view_terms = 48;

int term_count(const Index& index) {
  int count = 0;
  for (const Term& term : index.terms()) count += 1 + (term.compound ? term_count(term.compound->operand) : 0);
  return count;
}

}  // namespace

Dataflow make_dataflow(Graph graph) {
  std::set<int> outputs;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Tensor tensor = graph.outputs()[i].tensor;
    if (element_count(tensor.shape) == 0) continue;
    if (graph.stage(tensor.id) == nullptr || graph.is_constant(tensor) || outputs.contains(tensor.id)) {
      graph.redirect_output(i, graph.compute("", tensor.shape, [&](const Indices& at) { return load(tensor, at); }));
    }
    outputs.insert(graph.outputs()[i].tensor.id);
  }
  outputs.insert(graph.checks().begin(), graph.checks().end());
  Dataflow flow{std::move(graph), {}};
  for (int id = 0; id < flow.graph.size(); ++id) {
    const Stage* stage = flow.graph.stage(id);
    if (stage == nullptr || (flow.graph.is_constant(stage->tensor) && !outputs.contains(id))) continue;
    flow.stages[id] = {*stage, {{id, flow.graph.label(id)}}, outputs.contains(id)};
  }
  remove_dead_stages(flow);
  return flow;
}

void remove_dead_stages(Dataflow& flow) {
  std::set<int> needed;
  for (auto entry = flow.stages.rbegin(); entry != flow.stages.rend(); ++entry) {
    if (entry->second.is_output) needed.insert(entry->first);
    if (!needed.contains(entry->first)) continue;
    for (const int id : loaded_tensors(entry->second.body)) needed.insert(id);
  }
  std::erase_if(flow.stages, [&](const auto& entry) { return !needed.contains(entry.first); });
}

std::map<int, std::set<int>> find_users(const Dataflow& flow) {
  std::map<int, std::set<int>> users;
  for (const auto& [id, stage] : flow.stages) {
    for (const int used : loaded_tensors(stage.body)) users[used].insert(id);
  }
  return users;
}

std::set<int> find_fragile_sums(const Dataflow& flow) {
  std::vector<const Stage*> stages;
  for (const auto& [id, stage] : flow.stages) stages.push_back(&stage);
  return find_fragile_sums(stages, [&](const Tensor& tensor) { return flow.graph.is_constant(tensor); });
}

int index_terms(const Expr& node) {
  int terms = 0;
  for (const Index& index : node->indices) terms += term_count(index);
  return terms;
}

bool is_view(const Stage& stage) {
  if (stage.body->op == Op::constant) return true;
  if (stage.body->op != Op::load || has_lookup(stage.body)) return false;
  return index_terms(stage.body) <= largest_view_terms;
}

double evaluations(const Stage& stage, const Expr& load) {
  auto count = static_cast<double>(element_count(stage.tensor.shape));
  for (const Expr& reduction : reductions_in(stage.body)) {
    const std::vector<Expr> inside = find_all(reduction, Op::load);
    if (std::ranges::find(inside, load) == inside.end()) continue;
    count *= static_cast<double>(element_count(extents_of(reduction->axes)));
  }
  return count;
}

bool is_contraction(const Dataflow& flow, const Stage& stage) {
  const auto read_once = [&](const Expr& load) {
    return !flow.graph.is_constant(load->tensor) &&
           evaluations(stage, load) <= static_cast<double>(element_count(load->tensor.shape));
  };
  return std::ranges::any_of(reductions_in(stage.body), [&](const Expr& reduction) {
    return std::ranges::none_of(find_all(reduction, Op::load), read_once);
  });
}

}  // namespace nt
