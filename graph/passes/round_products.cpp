#include <algorithm>

#include "graph/expr/rewrite.hpp"
#include "graph/passes/constant_parts.hpp"
#include "graph/passes/passes.hpp"

namespace nt {

void round_products(Dataflow& flow) {
  if (!flow.target->rounds_to_bfloat16) return;
  const std::set<int> fragile = fragile_sums(flow);
  std::map<int, Tensor> rounded;
  for (const int id : flow.order) {
    Stage& stage = flow.stages.at(id);
    std::optional<Contraction> sum = find_contraction(stage.axes, stage.body);
    if (!sum || !sum->is_product() || sum->reduction.type() != DType::f32 || fragile.contains(id)) continue;
    if (only_constants(flow.graph, sum->operands[0])) sum->swap_operands();
    const Expr &data = sum->operands[0], &weights = sum->operands[1];
    if (data->op != Op::load || !only_constants(flow.graph, weights) || sum->columns.empty()) continue;
    // Weights of whole numbers are narrower already.
    const auto is_whole = [](const Expr& load) { return !is_float(load.type()); };
    if (has_lookup(sum->reduction) || std::ranges::any_of(find_all(weights, Op::load), is_whole)) continue;
    const Expr narrow = cast(DType::bf16, weights);
    const std::optional<std::vector<Var>> axes = table_axes(flow.graph, scope_of(stage), narrow);
    if (!axes || capacity_of(extents_of(*axes)) < least_narrow_elements) continue;

    const Tensor& source = data->tensor;
    if (!rounded.contains(source.id)) {
      rounded[source.id] =
          add_stage(flow, "round", source.shape, [&](const Indices& i) { return cast(DType::bf16, load(source, i)); });
    }
    const Expr first = load(rounded[source.id], data->indices, cast(DType::bf16, data->args[0]));
    const Expr second = load(define_table(flow.graph, *axes, narrow), to_indices(*axes));
    stage.body =
        replace(stage.body, sum->reduction, sum->with_operands({cast(DType::f32, first), cast(DType::f32, second)}));
  }
}

}  // namespace nt
