#include "opsched/plan/axes.hpp"

#include <algorithm>

#include "graph/expr/rewrite.hpp"

namespace nt {
namespace {

/// A size that `var` is divided by in the index, and that divides its count; or 1.
Extent splitting_divisor(const Index& index, const Var& var) {
  for (const Term& term : index.terms()) {
    if (!term.compound || term.compound->value) continue;
    const Index& operand = term.compound->operand;
    Extent divisor = splitting_divisor(operand, var);
    const int64_t stride = term.compound->kind == Compound::Kind::product ? 0 : operand.stride(var).value_or(0);
    if (stride > 0 && term.compound->divisor.factor() % stride == 0) divisor = term.compound->divisor / stride;
    if (divisor != 1 && exact_quotient(var.count(), divisor).value_or(1) != 1) return divisor;
  }
  return 1;
}

/// Splits the axes of `body` in place, and gives what was substituted for the old ones.
Bindings split_vars(std::vector<Var>& vars, Expr& body) {
  Bindings all;
  for (size_t a = 0; a < vars.size();) {
    Extent divisor = 1;
    visit(body, [&](const Expr& node) {
      for (const Index& index : node->indices) {
        divisor = std::ranges::max(divisor, splitting_divisor(index, vars[a]), {}, &Extent::capacity);
      }
      return true;
    });
    if (divisor == 1) {
      ++a;
      continue;
    }
    const std::vector<Var> parts = fresh_vars({*exact_quotient(vars[a].count(), divisor), divisor});
    const Bindings one{{vars[a], Index(parts[0]) * divisor + parts[1]}};
    body = substitute(body, one);
    for (auto& [var, value] : all) value = substitute(value, one);
    all.push_back(one[0]);
    vars[a] = parts[1];
    vars.insert(vars.begin() + static_cast<ptrdiff_t>(a), parts[0]);
  }
  return all;
}

bool walks_as_one(const Index& index, const Var& outer, const Var& inner) {
  const std::optional<int64_t> stride = index.stride(inner);
  return stride && !inner.varies() && index.stride(outer) == *stride * inner.extent;
}

bool walks_as_one(const Tensor& tensor, const Indices& indices, const Var& outer, const Var& inner) {
  for (size_t d = 0; d < indices.size(); ++d) {
    if (!indices[d].within(tensor.shape[d]) && !walks_as_one(indices[d], outer, inner)) return false;
  }
  return walks_as_one(flatten(indices, tensor.shape), outer, inner);
}

bool walks_as_one(const Expr& body, const Var& outer, const Var& inner) {
  bool all = true;
  visit(body, [&](const Expr& node) {
    if (node->op == Op::load) {
      all = all && walks_as_one(node->tensor, node->indices, outer, inner);
    } else if (!node->indices.empty()) {
      all = all && walks_as_one(node->indices[0], outer, inner);
    }
    return all;
  });
  return all;
}

/// Where a reduction walks just one tensor, puts its axes in the order in which that is stored.
void follow_memory(std::vector<Var>& axes, const Expr& term) {
  std::vector<Expr> loads = find_all(term, Op::load);
  std::erase_if(loads, [&](const Expr& load) {
    return std::ranges::none_of(axes, [&](const Var& axis) { return uses(load, axis); });
  });
  if (loads.size() != 1) return;
  const auto stride = [&](const Var& axis) { return std::abs(memory_stride(loads[0], axis).value_or(max_elements)); };
  std::ranges::stable_sort(axes, std::greater(), stride);
}

Bindings join_vars(std::vector<Var>& vars, size_t outer) {
  const Var inner = vars[outer + 1];
  const Var joined = fresh_var(vars[outer].count() * inner.count());
  Bindings bindings{{vars[outer], Index(joined) / inner.count()}, {inner, Index(joined) % inner.count()}};
  vars[outer] = joined;
  vars.erase(vars.begin() + static_cast<ptrdiff_t>(outer) + 1);
  return bindings;
}

}  // namespace

void straighten_reductions(PlainStage& stage) {
  stage.body = rewrite(stage.body, [](const Expr& node) {
    if (node->op != Op::reduce) return node;
    std::vector<Var> axes = node->axes;
    Expr term = node->args[0];
    split_vars(axes, term);
    if (!gives_position(node->reducer)) follow_memory(axes, term);
    for (size_t a = axes.size() - 1; a-- > 0;) {
      if (!axes[a + 1].varies() && walks_as_one(term, axes[a], axes[a + 1]))
        term = substitute(term, join_vars(axes, a));
    }
    return reduce(node->reducer, axes, term);
  });
}

void split_axes(PlainStage& stage) {
  std::erase_if(stage.axes, [](const Var& axis) { return axis.extent == 1; });
  stage.store = substitute(stage.store, split_vars(stage.axes, stage.body));
}

void join_axes(PlainStage& stage, int outer) { stage.bind(join_vars(stage.axes, outer)); }

void join_contiguous_axes(PlainStage& stage) {
  for (int a = static_cast<int>(stage.axes.size()) - 2; a >= 0; --a) {
    const Var outer = stage.axes[a];
    const Var inner = stage.axes[a + 1];
    if (walks_as_one(stage.tensor, stage.store, outer, inner) && walks_as_one(stage.body, outer, inner)) {
      join_axes(stage, a);
    }
  }
}

std::optional<int64_t> memory_stride(const Expr& load, const Var& var) {
  return flatten(load->indices, load->tensor.shape).stride(var);
}

}  // namespace nt
