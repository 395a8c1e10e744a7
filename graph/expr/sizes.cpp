#include "graph/expr/sizes.hpp"

#include <algorithm>

#include "graph/expr/rewrite.hpp"

namespace nt {
namespace {

bool has_own_size(const Expr& node) {
  return varies(node->tensor.shape) || std::ranges::any_of(node->indices, &Index::varies) ||
         std::ranges::any_of(node->axes, &Var::varies);
}

}  // namespace

bool depends_on_sizes(const Expr& expr) {
  bool found = false;
  visit(expr, [&](const Expr& node) { return !(found = found || has_own_size(node)); });
  return found;
}

Resizer Resizer::typical() { return Resizer(nullptr); }

Extent Resizer::operator()(const Extent& extent) const {
  return value_ ? extent.with(value_) : Extent(extent.typical());
}

Shape Resizer::operator()(Shape shape) const {
  for (Extent& extent : shape) extent = (*this)(extent);
  return shape;
}

Tensor Resizer::operator()(Tensor tensor) const {
  tensor.shape = (*this)(std::move(tensor.shape));
  return tensor;
}

Var Resizer::operator()(const Var& var) const {
  const Extent count = (*this)(var.count());
  return {var.id, count.capacity(), count.formula()};
}

std::vector<Var> Resizer::operator()(std::vector<Var> vars) const {
  for (Var& var : vars) var = (*this)(var);
  return vars;
}

Index Resizer::outside_lookups(const Index& index) const {
  if (!index.varies()) return index;
  Index total = index.offset();
  for (const auto& [coefficient, var, compound] : index.terms()) {
    Index atom(0, {{1, var, compound}});
    if (!compound) {
      atom = var.is_size() ? Index((*this)(var.count())) : Index((*this)(var));
    } else if (!compound->value) {
      atom = compound_of(compound->kind, outside_lookups(compound->operand), (*this)(compound->divisor));
    }
    total = total + atom * coefficient;
  }
  return total;
}

Indices Resizer::operator()(Indices indices) const {
  for (Index& index : indices) index = outside_lookups(index);
  return indices;
}

Expr Resizer::operator()(const Expr& expr) const {
  return rewrite(expr, [&](const Expr& node) {
    if (!has_own_size(node)) return node;
    if (node->op == Op::reduce) return reduce(node->reducer, (*this)(node->axes), node->args[0]);
    const Indices indices = (*this)(node->indices);
    if (node->op == Op::load) return load((*this)(node->tensor), indices, node->args[0]);
    return node->op == Op::in_range ? in_range(indices[0], node->integer) : index_value(indices[0]);
  });
}

Stage Resizer::operator()(const Stage& stage) const {
  return {(*this)(stage.tensor), (*this)(stage.axes), (*this)(stage.body)};
}

}  // namespace nt
