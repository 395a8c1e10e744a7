#include "graph/expr/conditioning.hpp"

#include <algorithm>
#include <limits>

#include "graph/expr/rewrite.hpp"

namespace nt {
namespace {

/// e to this is just above the least normal float32.
constexpr double least_kept_exponent = -87;

bool is_load_of(const Expr& node, const Tensor& tensor) { return node->op == Op::load && node->tensor.id == tensor.id; }

bool is_plain_mean(const Expr& body) {
  if (body->op != Op::div || !is_float(body.type())) return false;
  const Expr& sum = body->args[0];
  return sum->op == Op::reduce && sum->reducer == Reducer::sum && sum->args[0]->op == Op::load &&
         body->args[1] == constant_like(body, static_cast<double>(element_count(extents_of(sum->axes))));
}

bool has_reducer(const Stage& stage, Reducer reducer) {
  return std::ranges::any_of(find_all(stage.body, Op::reduce),
                             [&](const Expr& node) { return node->reducer == reducer; });
}

/// Whether the stage could tell a tiny value from zero.
bool magnifies_tiny_values(const Stage& stage) {
  constexpr Op magnifying[] = {Op::log, Op::pow, Op::sqrt, Op::ceil, Op::eq, Op::lt, Op::le};
  return std::ranges::any_of(magnifying, [&](Op op) { return !find_all(stage.body, op).empty(); });
}

Expr flushed(const Expr& power) {
  const Expr& x = power->args[0];
  return select(apply(Op::lt, {x, constant_like(x, least_kept_exponent)}), constant_like(x, 0), power);
}

}  // namespace

bool subtracts_mean(const Expr& reader, const Stage& mean) {
  if (!is_plain_mean(mean.body)) return false;
  const Tensor& data = mean.body->args[0]->args[0]->tensor;
  return std::ranges::any_of(find_all(reader, Op::sub), [&](const Expr& difference) {
    const Expr &a = difference->args[0], &b = difference->args[1];
    return (is_load_of(a, data) && is_load_of(b, mean.tensor)) || (is_load_of(a, mean.tensor) && is_load_of(b, data));
  });
}

Expr around_pivot(const Expr& mean) {
  const Expr &sum = mean->args[0], &count = mean->args[1], &term = sum->args[0];
  // The pivot is the nearer to zero of the first term and the middle one, so that it is not a lone outlier. If both are
  // huge or not finite, it is a value so small that it cannot make the sum overflow.
  const double largest =
      mean.type() == DType::f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  Expr pivot = constant_like(mean, largest / 2 / count->real);
  for (const bool middle : {false, true}) {
    Indices place;
    for (const Var& axis : sum->axes) place.emplace_back(middle ? axis.extent / 2 : 0);
    const Expr sample = substitute(term, bind_vars(sum->axes, place));
    pivot = select(apply(Op::lt, {apply(Op::abs, {sample}), apply(Op::abs, {pivot})}), sample, pivot);
  }
  return reduce(Reducer::sum, sum->axes, term - pivot) / count + pivot;
}

void pivot_means(std::vector<Stage>& stages) {
  for (Stage& mean : stages) {
    if (std::ranges::any_of(stages, [&](const Stage& reader) { return subtracts_mean(reader.body, mean); })) {
      mean.body = around_pivot(mean.body);
    }
  }
}

void flush_attention_weights(std::vector<Stage>& stages) {
  if (!has_reducer(stages.back(), Reducer::sum)) return;
  for (auto top = stages.begin(); top != stages.end(); ++top) {
    if (!has_reducer(*top, Reducer::max) || std::any_of(top + 1, stages.end(), magnifies_tiny_values)) continue;
    for (auto stage = top + 1; stage + 1 < stages.end(); ++stage) {
      stage->body = rewrite(stage->body, [&](const Expr& node) {
        const bool is_weight = node->op == Op::exp && node.type() == DType::f32 && node->args[0]->op == Op::sub &&
                               is_load_of(node->args[0]->args[1], top->tensor);
        return is_weight ? flushed(node) : node;
      });
    }
  }
}

Expr flushed_exponent(const Expr& node) {
  if (node->op != Op::select || node.type() != DType::f32 || node->args[2]->op != Op::exp) return {};
  return node == flushed(node->args[2]) ? node->args[2]->args[0] : Expr();
}

}  // namespace nt
