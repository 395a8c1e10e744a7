#include <algorithm>

#include "graph/expr/narrow.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/stored_bytes.hpp"

namespace nt {
namespace {

/// Whether the stage only scales bytes that are stored anyway.
bool only_dequantises(const Dataflow& flow, const Stage& stage) {
  if (stage.tensor.type != DType::f32 || stage.body->op != Op::mul || has_lookup(stage.body)) return false;
  const auto is_cheap = [&](const Expr& load) { return is_byte(load.type()) || flow.graph.is_constant(load->tensor); };
  return std::ranges::all_of(find_all(stage.body, Op::load), is_cheap) && !has_reduction(stage.body) &&
         find_stored_bytes(flow, stage.body);
}

}  // namespace

void dequantise_late(Dataflow& flow) {
  std::set<int> dequantised;
  for (const int id : flow.order) {
    LiveStage& stage = flow.stages.at(id);
    if (!dequantised.empty() && !reusing_contraction(flow, stage)) {
      stage.body = rewrite(stage.body, [&](const Expr& node) {
        const bool is_inlined = node->op == Op::load && dequantised.contains(node->tensor.id);
        return is_inlined ? inline_load(flow.stages.at(node->tensor.id), node) : node;
      });
    }
    if (only_dequantises(flow, stage)) dequantised.insert(id);
  }
}

}  // namespace nt
