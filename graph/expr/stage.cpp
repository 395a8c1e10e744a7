#include "graph/expr/stage.hpp"

#include <algorithm>

#include "graph/expr/rewrite.hpp"

namespace nt {

Stage make_stage(int id, const Shape& shape, const ElementFunction& element) {
  capacity_of(shape);  // Refuses a shape that is out of bounds.
  std::vector<Var> axes = fresh_vars(shape);
  Expr body = element(to_indices(axes));
  return {{id, body.type(), shape}, std::move(axes), std::move(body)};
}

Expr inline_load(const Stage& stage, const Expr& load) {
  const Expr& fill = load->args[0];
  // A view that never leaves its tensor has no use for a fill of its own, so it takes its reader's.
  Expr body = stage.body;
  if (body->op == Op::load && std::ranges::equal(body->indices, body->tensor.shape, &Index::within)) {
    body = nt::load(body->tensor, body->indices, fill);
  }
  const Expr value = substitute(body, bind_vars(stage.axes, load->indices));
  // A border needs no test of its own where the value is a load that falls outside its tensor at the same place.
  const auto shares_border = [&](const Index& index, const Extent& extent) {
    if (value->op != Op::load || !(value->args[0] == fill)) return false;
    for (size_t i = 0; i < value->indices.size(); ++i) {
      if (value->indices[i] == index && value->tensor.shape[i] == extent) return true;
    }
    return false;
  };
  Expr inside = integer_constant(DType::boolean, 1);
  for (size_t i = 0; i < stage.axes.size(); ++i) {
    const Index& index = load->indices[i];
    const Extent extent = stage.axes[i].count();
    if (shares_border(index, extent)) continue;
    // A lookup is checked against the extent, so it is in range; but the check must stay if nothing else uses it.
    if (index.within(extent) && (!index.has_lookup() || uses(stage.body, stage.axes[i]))) continue;
    inside = apply(Op::bit_and, {inside, in_range(index, extent)});
  }
  return select(inside, value, fill);
}

}  // namespace nt
