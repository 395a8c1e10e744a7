#include <algorithm>

#include "graph/expr/narrow.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/passes/constant_parts.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/stored_bytes.hpp"

namespace nt {
namespace {

constexpr int64_t largest_product = int64_t{255} * 255;
/// The most terms whose sum surely fits an int32, and is surely exact in a float32.
constexpr int64_t most_integer_terms = (int64_t{1} << 31) / largest_product;
constexpr int64_t most_float_terms = (int64_t{1} << 24) / largest_product;

void add_conjuncts(const Expr& condition, std::vector<Expr>& all) {
  if (condition->op != Op::bit_and) return all.push_back(condition);
  for (const Expr& side : condition->args) add_conjuncts(side, all);
}

class Factoring {
 public:
  Factoring(Dataflow& flow, const Stage& stage, const Expr& sum)
      : flow_(flow), stage_(stage), sum_(describe_reduction(stage.axes, sum)), axes_(sum->axes) {}

  /// Null if the sum is not one of bytes.
  Expr run() {
    const DType type = sum_.reduction.type();
    if (is_constant(sum_.operands[0])) sum_.swap_operands();
    const std::optional<StoredBytes> first = factor(0), second = first ? factor(1) : std::nullopt;
    if (!second || (type == DType::f32 && sum_.steps() > most_integer_terms)) return {};
    StoredBytes data = first->as(flow_.target->activation_bytes);
    data.stored = with_plain_padding(data);
    const Expr total = cast(type, is_depthwise(data, *second) ? in_floats(data, *second) : in_integers(data, *second));
    const auto scale_of = [&](const StoredBytes& bytes) { return bytes.scale ? bytes.scale : constant_like(total, 1); };
    return total * (scale_of(data) * scale_of(*second));
  }

 private:
  bool is_constant(const Expr& expr) const { return only_constants(flow_.graph, expr); }

  std::optional<StoredBytes> factor(int which) const {
    // Bytes that a stage multiplies as they are need no factoring.
    const Expr& operand = sum_.operands[which];
    if (which == 0 && operand->op == Op::cast && is_byte(operand->args[0].type())) return std::nullopt;
    const std::optional<StoredBytes> found = find_stored_bytes(flow_, operand);
    if (!found || has_lookup(found->stored) || is_byte(operand.type())) return std::nullopt;
    const auto varies = [&](const Expr& part) { return part && !used_vars(part, axes_).empty(); };
    return varies(found->zero) || varies(found->scale) ? std::nullopt : found;
  }

  /// Whether the lanes of a vector would each need data of their own, so that no dot product can serve.
  bool is_depthwise(const StoredBytes& data, const StoredBytes& weights) const {
    const auto is_linear = [&](const Expr& load) {
      const Index address = flatten(load->indices, load->tensor.shape);
      return std::ranges::all_of(sum_.batch, [&](const Var& axis) { return address.stride(axis).has_value(); });
    };
    return is_constant(weights.stored) && is_constant(weights.zero) && sum_.columns.empty() &&
           sum_.steps() <= most_float_terms && std::ranges::all_of(find_all(data.stored, Op::load), is_linear);
  }

  /// Makes the choice between a load and the zero point the load's own padding. A zero point that is no literal cannot
  /// be that, and then a stage makes a padded copy.
  Expr with_plain_padding(const StoredBytes& data) {
    Expr inner = data.stored;
    std::vector<Expr> tests, borders;
    for (; inner->op == Op::select; inner = Expr(inner->args[1])) {
      // Each stage on the way may have tested the same borders again.
      std::vector<Expr> more;
      add_conjuncts(inner->args[0], more);
      std::erase_if(more, [&](const Expr& test) { return std::ranges::count(tests, test) > 0; });
      if (!more.empty() && !(inner->args[2] == data.zero)) break;
      tests.insert(tests.end(), more.begin(), more.end());
    }
    const Expr unflipped = match_other_sign(inner);
    const Expr& source = unflipped ? unflipped : inner;
    if (tests.empty() || source->op != Op::load) return data.stored;
    const Tensor& tensor = source->tensor;
    for (int d = 0; d < tensor.rank(); ++d) {
      if (!source->indices[d].within(tensor.shape[d]))
        add_conjuncts(in_range(source->indices[d], tensor.shape[d]), borders);
    }
    if (!std::ranges::is_permutation(tests, borders)) return data.stored;
    const auto same_sign = [&](const Expr& bytes) { return unflipped ? other_sign(bytes) : bytes; };
    if (data.zero->op == Op::constant) return same_sign(load(tensor, source->indices, same_sign(data.zero)));
    if (!used_vars(data.zero, stage_.axes).empty()) return data.stored;
    Shape shape;
    Indices shifted;
    for (const Index& index : source->indices) {
      shape.push_back(larger(index.highest() - index.lowest() + 1, 0));
      shifted.push_back(index - index.lowest());
    }
    const Tensor padded = add_stage(flow_, "pad", shape, [&](Indices at) {
      Expr inside = integer_constant(DType::boolean, 1);
      for (int d = 0; d < tensor.rank(); ++d) {
        at[d] = at[d] + source->indices[d].lowest();
        inside = both(inside, in_range(at[d], tensor.shape[d]));
      }
      return select(inside, same_sign(load(tensor, at)), data.zero);
    });
    return load(padded, shifted);
  }

  /// A tensor that holds the expression's values, over those of `vars` that it uses.
  Expr tabulated(const std::string& label, const Expr& value, const std::vector<Var>& all) {
    const std::vector<Var> vars = used_vars(value, all);
    const auto element = [&](const Indices& at) { return substitute(value, bind_vars(vars, at)); };
    return load(add_stage(flow_, label, extents_of(vars), element), to_indices(vars));
  }

  Expr sum_of(const Expr& term) {
    const std::vector<Var> own = fresh_vars(extents_of(axes_));
    const Expr sum = reduce(Reducer::sum, own, substitute(term, bind_vars(axes_, to_indices(own))));
    return tabulated("sums " + to_string(extents_of(used_vars(sum, stage_.axes))), sum, stage_.axes);
  }

  bool is_zero(const Expr& zero) const {
    return is_constant(zero) && !has_lookup(zero) && stays_within(flow_.graph, stage_.axes, zero, 0);
  }

  /// Σ (a - x)(b - y) is Σ ab - x Σ (b - y) - y Σ a. Each part may wrap around, since their total does not.
  Expr in_integers(const StoredBytes& data, const StoredBytes& second) {
    const StoredBytes weights = second.as(DType::i8);
    const auto wide = [](const Expr& bytes) { return cast(DType::i32, bytes); };
    const bool is_centred = is_zero(weights.zero);
    Expr total = reduce(Reducer::sum, axes_, wide(data.stored) * wide(weights.stored));
    if (!is_zero(data.zero)) {
      const Expr centred = is_centred ? wide(weights.stored) : wide(weights.stored) - wide(weights.zero);
      total = total + -wide(data.zero) * sum_of(centred);
    }
    return is_centred ? total : total - wide(weights.zero) * sum_of(wide(data.stored));
  }

  /// Float multiply-adds are as fast here as any integer instruction, and exact for so few terms.
  Expr in_floats(const StoredBytes& data, const StoredBytes& weights) {
    const auto real = [](const Expr& bytes) { return cast(DType::f32, bytes); };
    std::vector<Var> scope = axes_;
    scope.insert(scope.end(), stage_.axes.begin(), stage_.axes.end());
    const Expr centred = tabulated("", real(weights.stored) - real(weights.zero), scope);
    const Expr total = reduce(Reducer::sum, axes_, real(data.stored) * centred);
    return is_zero(data.zero) ? total : total - real(data.zero) * sum_of(centred);
  }

  Dataflow& flow_;
  const Stage& stage_;
  Contraction sum_;
  std::vector<Var> axes_;
};

}  // namespace

void factor_integer_products(Dataflow& flow) {
  for (const int id : flow.order) {
    Stage& stage = flow.stages.at(id);
    const Expr sum = sole_reduction(stage.body);
    if (!sum || !is_sum_of_products(sum)) continue;
    if (const Expr factored = Factoring(flow, stage, sum).run()) stage.body = replace(stage.body, sum, factored);
  }
}

}  // namespace nt
