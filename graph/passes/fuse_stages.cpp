#include <algorithm>
#include <ranges>

#include "graph/expr/rewrite.hpp"
#include "graph/passes/passes.hpp"

namespace nt {
namespace {

/// Bounds the time spent in fusing, and the code of one unrolled tile.
constexpr int64_t largest_fused_nodes = 160;
/// Each reshape that does not cancel multiplies the number of terms in an index, which slows every later step.
constexpr int largest_fused_terms = 192;
constexpr int no_anchor = -1;

using Users = std::map<int, std::set<int>>;

/// For each stage, its anchor: the position of the reduction whose epilogue it can be part of. Where the results of two
/// reductions meet, as in a residual sum, the stage joins the later one. The other keeps its own bias and activation.
std::map<int, int> find_anchors(const Dataflow& flow, const Users& users) {
  std::map<int, int> anchors;
  for (const int id : flow.order) {
    const LiveStage& stage = flow.stages.at(id);
    const auto runs_later = [&](int reader) { return flow.stages.at(reader).position > stage.position; };
    std::pair<bool, int> best{false, no_anchor};
    for (const int used : loaded_tensors(stage.body)) {
      const auto producer = flow.stages.find(used);
      if (producer == flow.stages.end() || producer->second.is_output || anchors[used] == no_anchor) continue;
      if (producer->second.region != stage.region) continue;
      if (capacity_of(producer->second.tensor.shape) != capacity_of(stage.tensor.shape)) continue;
      // The last of several readers may yet be the only one, once the others are inlined into it.
      const std::set<int>& readers = users.at(used);
      if (std::ranges::none_of(readers, runs_later)) best = std::max(best, {readers.size() == 1, anchors[used]});
    }
    anchors[id] = has_reduction(stage.body) ? stage.position : best.second;
  }
  return anchors;
}

bool in_lookup(const Stage& user, const Expr& load) {
  bool found = false;
  visit(user.body, [&](const Expr& node) {
    for (const Index& index : node->indices) {
      for (const Expr& value : lookup_values(index)) {
        found = found || std::ranges::count(loaded_tensors(value), load->tensor.id) > 0;
      }
    }
    return !found;
  });
  return found;
}

bool can_inline(const Stage& producer, const Stage& user, const Expr& load) {
  if (node_count(producer.body) + node_count(user.body) > largest_fused_nodes) return false;
  // A half that changes its sign and then joins a concatenation, as in a rotary embedding, is not worth a kernel.
  const double repeats =
      producer.body->op == Op::neg && producer.body->args[0]->op == Op::load && !has_reduction(user.body) ? 2 : 1;
  if (evaluations(user, load) > repeats * static_cast<double>(capacity_of(producer.tensor.shape))) return false;
  bool inside = true;
  for (size_t d = 0; d < load->indices.size(); ++d) {
    inside = inside && load->indices[d].within(producer.tensor.shape[d]) && !load->indices[d].has_lookup();
  }
  // A padded load evaluates the producer beyond its shape, where a lookup could fail and a reduction is wasted work.
  if (!has_reduction(producer.body)) return inside || !has_lookup(producer.body);
  return inside && !has_reduction(user.body) && !in_lookup(user, load);
}

bool has_huge_index(const Expr& expr) {
  bool found = false;
  visit(expr, [&](const Expr& node) {
    found = found || index_terms(node) > largest_fused_terms;
    return !found;
  });
  return found;
}

}  // namespace

void fuse_stages(Dataflow& flow) {
  Users users = find_users(flow);
  std::map<int, int> anchors = find_anchors(flow, users);
  // Backwards, so that the branches of a diamond such as x × sigmoid(x) have joined by the time that x is reached.
  for (const int id : std::views::reverse(flow.order)) {
    LiveStage& producer = flow.stages.at(id);
    if (producer.is_output || users[id].size() != 1) continue;
    const int user_id = *users[id].begin();
    LiveStage& user = flow.stages.at(user_id);
    if (user.region != producer.region) continue;
    const bool free_to_join = anchors[user_id] == no_anchor && !has_reduction(user.body);
    if (anchors[id] != no_anchor && anchors[id] != anchors[user_id] && !free_to_join) continue;
    std::vector<Expr> loads = find_all(user.body, Op::load);
    std::erase_if(loads, [&](const Expr& load) { return load->tensor.id != id; });
    if (loads.size() != 1 || !can_inline(producer, user, loads[0])) continue;
    const Expr inlined = inline_load(producer, loads[0]);
    if (has_huge_index(inlined)) continue;
    user.body = replace(user.body, loads[0], inlined);
    user.labels.merge(producer.labels);
    if (free_to_join) anchors[user_id] = anchors[id];
    for (const int used : loaded_tensors(producer.body)) {
      users[used].erase(id);
      users[used].insert(user_id);
    }
  }
}

}  // namespace nt
