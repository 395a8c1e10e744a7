#include <unordered_map>

#include "graph/expr/rewrite.hpp"
#include "graph/passes/passes.hpp"

namespace nt {
namespace {

/// Gives expressions the same variables, so that equal ones compare equal.
class SharedVars {
 public:
  /// The stage's body, in the variables that every stage of its shape gets.
  Expr canonical(const Stage& stage) {
    next_ = 0;
    const Expr body = substitute(stage.body, bind_vars(stage.axes, to_indices(take(stage.axes))));
    return rewrite(body, [&](const Expr& node) {
      if (node->op != Op::reduce) return node;
      const std::vector<Var> axes = take(node->axes);
      return reduce(node->reducer, axes, substitute(node->args[0], bind_vars(node->axes, to_indices(axes))));
    });
  }

 private:
  std::vector<Var> take(const std::vector<Var>& like) {
    std::vector<Var> taken;
    for (const Var& var : like) {
      taken.push_back(vars_.try_emplace({next_++, var.extent, var.formula}, fresh_var(var.count())).first->second);
    }
    return taken;
  }

  std::map<std::tuple<int, int64_t, const Polynomial*>, Var> vars_;  ///< By their place in a stage, and their count.
  int next_ = 0;
};

void drop_repeats(LiveStage& stage) {
  for (size_t d = 0; d < stage.axes.size(); ++d) {
    if (!stage.axes[d].varies() || uses(stage.body, stage.axes[d]) || has_lookup(stage.body)) continue;
    stage.axes[d] = fresh_var(1);
    stage.tensor.shape[d] = 1;
  }
}

/// What a load of a stage gives, now that `tensor` stands for that stage.
Expr redirected(const Expr& original, const Tensor& tensor) {
  Indices at = original->indices;
  Expr inside = integer_constant(DType::boolean, 1);
  for (size_t d = 0; d < at.size(); ++d) {
    if (tensor.shape[d] == original->tensor.shape[d]) continue;
    inside = both(inside, in_range(std::exchange(at[d], 0), original->tensor.shape[d]));
  }
  return select(inside, load(tensor, at, original->args[0]), original->args[0]);
}

}  // namespace

void merge_equal_stages(Dataflow& flow) {
  SharedVars vars;
  std::unordered_multimap<Expr, Tensor, ExprHash> known;
  std::map<int, Tensor> replacements;
  for (const int id : flow.order) {
    LiveStage& stage = flow.stages.at(id);
    stage.body = rewrite(stage.body, [&](const Expr& node) {
      const auto found = node->op == Op::load ? replacements.find(node->tensor.id) : replacements.end();
      return found == replacements.end() ? node : redirected(node, found->second);
    });
    if (stage.is_output) continue;
    const Shape before = stage.tensor.shape;
    drop_repeats(stage);
    const Expr body = vars.canonical(stage);
    auto [equal, end] = known.equal_range(body);
    const auto can_stand_in = [&](const Tensor& other) {
      return other.shape == stage.tensor.shape &&
             flow.graph.control.encloses(flow.stages.at(other.id).region, stage.region);
    };
    while (equal != end && !can_stand_in(equal->second)) ++equal;
    if (equal == end) equal = known.emplace(body, stage.tensor);
    if (equal->second.id != id || stage.tensor.shape != before) replacements[id] = equal->second;
  }
}

}  // namespace nt
