#include <algorithm>
#include <cmath>

#include "graph/expr/narrow.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/passes/constant_parts.hpp"
#include "graph/passes/passes.hpp"

namespace nt {
namespace {

/// In steps of the result. Folded terms cancel one another, and up to this size their rounding stays far below a step.
constexpr double largest_coefficient = 1 << 10, largest_offset = 1 << 16;

/// offset + Σ integer × coefficient, where the offset and the coefficients are known at compile time.
struct LinearForm {
  struct Part {
    Expr integer;  ///< Of an integer type, or a float sum of whole numbers.
    Expr coefficient;
    bool has_scale = false;  ///< The model multiplies it by a constant.
  };
  std::vector<Part> parts;
  Expr offset = real_constant(DType::f32, 0);

  void scale(Op op, const Expr& factor) {
    for (Part& part : parts) part.coefficient = apply(op, {part.coefficient, factor});
    offset = has_no_offset() ? offset : apply(op, {offset, factor});
  }
  void shift(const Expr& amount) { offset = has_no_offset() ? amount : offset + amount; }
  bool has_no_offset() const { return offset->op == Op::constant && offset->real == 0; }
};

class Requantising {
 public:
  Requantising(Graph& graph, const Stage& stage) : graph_(graph), scope_(scope_of(stage)) {}

  Expr operator()(const Expr& node) {
    if (node->op == Op::add && node.type() == DType::i32 && node->args[0]->op == Op::add) {
      // A zero point's correction and an integer bias become one table.
      const std::vector<Expr>& inner = node->args[0]->args;
      if (has_reduction(inner[0]) && is_constant(inner[1]) && is_constant(node->args[1])) {
        return inner[0] + (inner[1] + node->args[1]);
      }
    }
    const std::optional<Quantised> parts = match_quantised(node);
    if (!parts || parts->steps.type() != DType::f32 || parts->zero->op != Op::constant) return node;
    const bool divides = parts->steps->op == Op::div && is_constant(parts->steps->args[1]);
    const Expr folded = divides ? fold(node.type(), parts->steps->args[0], parts->steps->args[1], parts->zero)
                                : fold(node.type(), parts->steps, literal(1), parts->zero);
    return folded ? folded : node;
  }

 private:
  static Expr literal(double value) { return real_constant(DType::f32, value); }
  bool is_constant(const Expr& expr) const { return only_constants(graph_, expr) && !has_reduction(expr); }

  std::optional<LinearForm> linear(const Expr& value) const {
    if (is_constant(value)) return LinearForm{{}, value};
    const auto is_byte_cast = [](const Expr& factor) {
      return factor->op == Op::cast && is_byte(factor->args[0].type());
    };
    if (is_sum_of_products(value) && is_byte_cast(value->args[0]->args[0])) return LinearForm{{{value, literal(1)}}};
    if (value->op == Op::cast && is_integer(value->args[0].type())) {
      const Expr& integer = value->args[0];
      const Expr original = match_other_sign(integer);
      if (!original) return LinearForm{{{integer, literal(1)}}};
      return LinearForm{{{original, literal(1)}}, literal(integer.type() == DType::u8 ? sign_shift : -sign_shift)};
    }
    const Op op = value->op;
    if (op != Op::add && op != Op::sub && op != Op::mul && op != Op::div) return std::nullopt;
    std::optional<LinearForm> a = linear(value->args[0]), b = a ? linear(value->args[1]) : std::nullopt;
    if (!b) return std::nullopt;
    if (op == Op::mul && a->parts.empty()) std::swap(a, b);
    if (op == Op::mul || op == Op::div) {
      if (!b->parts.empty()) return std::nullopt;
      a->scale(op, b->offset);
      for (LinearForm::Part& part : a->parts) part.has_scale = part.has_scale || op == Op::mul;
      return a;
    }
    if (op == Op::sub) b->scale(Op::mul, literal(-1));
    a->parts.insert(a->parts.end(), b->parts.begin(), b->parts.end());
    if (!b->has_no_offset()) a->shift(b->offset);
    return a->parts.size() <= most_parts ? a : std::nullopt;
  }

  /// quantised(value / scale), or null if the value is not made of integers.
  Expr fold(DType type, Expr value, const Expr& scale, const Expr& zero) const {
    if (value->op == Op::select && loaded_tensors(value->args[0]).empty()) {
      const Expr if_true = fold(type, value->args[1], scale, zero), if_false = fold(type, value->args[2], scale, zero);
      return if_true && if_false ? select(value->args[0], if_true, if_false) : Expr();
    }
    // A ReLU or a clipping moves behind the division, and is dropped where saturating does the same.
    std::vector<std::pair<Op, Expr>> clamps;
    while ((value->op == Op::max || value->op == Op::min) && value->args[1]->op == Op::constant &&
           scale->op == Op::constant && scale->real > 0) {
      clamps.emplace(clamps.begin(), value->op, value->args[1] / scale);
      value = Expr(value->args[0]);
    }
    std::erase_if(clamps, [&](const std::pair<Op, Expr>& clamp) {
      const double step = std::nearbyint(clamp.second->real) + zero->real;
      const Range range = range_of(type);
      return clamp.first == Op::max ? step <= static_cast<double>(range.min) : step >= static_cast<double>(range.max);
    });
    std::optional<LinearForm> form = linear(value);
    if (!form) return {};
    if (form->parts.empty()) return clamps.empty() ? quantised(type, value / scale, zero) : Expr();
    // Only sums and dequantised values are requantised. Any other arithmetic on integers keeps its exact ties.
    const auto is_requantised = [&](const LinearForm::Part& part) {
      return has_reduction(part.integer) ||
             (part.has_scale && byte_size(part.integer.type()) <= 2 && !(scale == literal(1)));
    };
    if (!std::ranges::all_of(form->parts, is_requantised)) return {};
    form->scale(Op::div, scale);
    if (clamps.empty() && changes_nothing(*form, type, zero)) return form->parts[0].integer;
    Expr steps = evaluate(*form);
    if (!steps) return {};
    for (const auto& [op, limit] : clamps) steps = apply(op, {steps, limit});
    return quantised(type, steps, zero);
  }

  /// As where a reshape or a pooling stands between equal quantisations.
  static bool changes_nothing(const LinearForm& form, DType type, const Expr& zero) {
    constexpr double surely_rounds_to_zero = 0.25;
    return form.parts.size() == 1 && form.parts[0].integer.type() == type && form.parts[0].coefficient == literal(1) &&
           form.offset->op == Op::constant && std::fabs(form.offset->real + zero->real) < surely_rounds_to_zero;
  }

  Expr evaluate(LinearForm form) const {
    for (auto& [integer, coefficient, has_scale] : form.parts) {
      if (has_lookup(coefficient) || !stays_within(graph_, scope_, coefficient, largest_coefficient)) return {};
      // A value that was just quantised need not leave the floats.
      const std::optional<Quantised> inner = match_quantised(integer);
      if (!inner || inner->steps.type() != DType::f32 || inner->zero->op != Op::constant) continue;
      const auto limit = [&](int64_t end) { return literal(static_cast<double>(end)) - inner->zero; };
      const Range range = range_of(integer.type());
      integer = apply(Op::round, {apply(Op::min, {not_below(inner->steps, limit(range.min)), limit(range.max)})});
      form.shift(inner->zero * coefficient);
    }
    if (has_lookup(form.offset) || !stays_within(graph_, scope_, form.offset, largest_offset)) return {};
    Expr total = form.offset;
    for (const auto& [integer, coefficient, has_scale] : form.parts) {
      total = apply(Op::fma, {cast(DType::f32, integer), coefficient, total});
    }
    return total;
  }

  /// A value that is used again and again would otherwise be written out as often.
  static constexpr size_t most_parts = 8;

  Graph& graph_;
  std::vector<Var> scope_;
};

}  // namespace

void fold_requantising(Dataflow& flow) {
  bool has_new_views = false;
  for (auto& entry : flow.stages) {
    Stage& stage = entry.second;
    const bool was_view = is_view(stage);
    stage.body = rewrite(stage.body, Requantising(flow.graph, stage));
    has_new_views = has_new_views || is_view(stage) != was_view;
  }
  if (has_new_views) absorb_views(flow);
}

}  // namespace nt
