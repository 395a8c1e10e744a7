#include "opsched/measure/moments.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/expr/narrow.hpp"

namespace nt {
namespace {

/// In standard deviations from the mean: about where the largest of some evenly drawn values lies.
constexpr double extreme_deviations = 1.5;
constexpr Range nibble_values{0, 15};

Moments evenly_over(Range range) {
  const double count = static_cast<double>(range.max - range.min) + 1;
  return {static_cast<double>(range.min + range.max) / 2, 0, (count * count - 1) / 12};
}

/// Another mean and variance, with the variance divided as in `like`.
Moments divided_like(const Moments& like, double mean, double variance) {
  const double live_share = like.variance() > 0 ? like.live / like.variance() : 0;
  return {mean, variance * (1 - live_share), variance * live_share};
}

Moments scaled_by(const Moments& a, double factor) {
  return {a.mean * factor, a.fixed * factor * factor, a.live * factor * factor};
}

Moments added(const Moments& a, const Moments& b) { return {a.mean + b.mean, a.fixed + b.fixed, a.live + b.live}; }

Moments multiplied(const Moments& a, const Moments& b) {
  const double a_fixed_square = a.mean * a.mean + a.fixed;
  return {a.mean * b.mean, a.fixed * b.mean * b.mean + a_fixed_square * b.fixed,
          a.live * (b.mean * b.mean + b.fixed) + a.mean_square() * b.live};
}

/// The ends of an even draw multiply to mean² - 3 × variance, and the reciprocal of that is its reciprocal's mean
/// square.
Moments divided(const Moments& a, const Moments& b) {
  const double square = std::max(b.mean * b.mean - 3 * b.variance(), b.mean_square() / 4);
  return square > 0 ? scaled_by(a, std::copysign(1 / std::sqrt(square), b.mean)) : a;
}

/// The larger of two normally distributed values.
Moments larger_of(const Moments& a, const Moments& b) {
  constexpr double certain = 8;  // Standard deviations.
  const double gap = a.mean - b.mean, deviation = std::sqrt(a.variance() + b.variance());
  if (!(std::abs(gap) < certain * deviation)) return gap > 0 ? a : b;
  const double z = gap / deviation, first = std::erfc(-z / std::numbers::sqrt2) / 2;
  const double density = deviation * std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
  const double above_b = gap * first + density;
  const double square = (gap * gap + a.variance()) * first + b.variance() * (1 - first) + gap * density;
  return divided_like(added(a, b), b.mean + above_b, std::max(0.0, square - above_b * above_b));
}

Moments smaller_of(const Moments& a, const Moments& b) {
  return scaled_by(larger_of(scaled_by(a, -1), scaled_by(b, -1)), -1);
}

Moments clamped_to(const Moments& a, double low, double high) { return smaller_of(larger_of(a, {low}), {high}); }

/// Each is taken half of the time. A side that is not finite is a mask, and is left out.
Moments either_of(const Moments& a, const Moments& b) {
  if (!std::isfinite(a.mean) || !std::isfinite(b.mean)) return std::isfinite(a.mean) ? a : b;
  const double gap = (a.mean - b.mean) / 2;
  return {b.mean + gap, (a.fixed + b.fixed) / 2 + gap * gap, (a.live + b.live) / 2};
}

Moments reduced(const Expr& node, const Moments& term) {
  const auto terms = static_cast<double>(element_count(extents_of(node->axes)));
  if (node->reducer == Reducer::sum) return {term.mean * terms, term.fixed * terms, term.live * terms};
  if (gives_position(node->reducer)) return evenly_over({0, static_cast<int64_t>(terms) - 1});
  if (!seeks_extreme(node->reducer)) return term;
  const double reach = (node->reducer == Reducer::max ? 1 : -1) * extreme_deviations * std::sqrt(term.variance());
  return divided_like(term, term.mean + reach, term.variance() / terms);
}

/// What an operation on bits may give, or one that wraps around.
Moments any_value_of(DType type) { return is_byte(type) ? evenly_over(range_of(type)) : evenly_over({0, 1}); }

bool flips_top_bit(const Expr& node) {
  constexpr int64_t top_bit = 128;
  return node->op == Op::bit_xor && node->args[1] == integer_constant(node.type(), top_bit);
}

bool changes_signedness(const Expr& node) {
  return (node->op == Op::cast || node->op == Op::bitcast) && is_byte(node.type()) && is_byte(node->args[0].type()) &&
         node.type() != node->args[0].type();
}

/// Whether the node is its operand's operand moved by 128, from one type of byte to the other.
bool is_shifted_byte(const Expr& node) {
  return (changes_signedness(node) && flips_top_bit(node->args[0])) ||
         (flips_top_bit(node) && changes_signedness(node->args[0]));
}

Moments converted(const Expr& node, const Moments& value) {
  if (!is_integer(node.type()) || byte_size(node.type()) > 2) return value;
  const Range range = range_of(node.type());
  if (is_float(node->args[0].type())) {
    return clamped_to(value, static_cast<double>(range.min), static_cast<double>(range.max));
  }
  return changes_signedness(node) ? any_value_of(node.type()) : value;
}

Moments selected(const Expr& node, const Moments& if_true, const Moments& if_false) {
  const Expr& condition = node->args[0];
  if (condition->op == Op::eq) return if_false;
  const bool is_floor =
      condition->op == Op::lt && condition->args[0] == node->args[2] && condition->args[1] == node->args[1];
  return is_floor ? larger_of(if_true, if_false) : either_of(if_true, if_false);
}

}  // namespace

Moments MomentEstimate::operator()(const Expr& expr) {
  if (const auto found = known_.find(&*expr); found != known_.end()) return found->second;
  const Moments moments = of_node(expr);
  return known_[&*expr] = moments;
}

Moments MomentEstimate::of_load(const Tensor& tensor) {
  const size_t id = tensor.id;
  if (id >= recipes_.size()) return (*this)(task_.stages[id - recipes_.size()].body);
  const Recipe& recipe = recipes_[id];
  if (recipe.count == 1) {
    Array value(tensor.type, {1});
    generate(recipe, value.mutable_data());
    return {value.real(0)};
  }
  Moments drawn = evenly_over({recipe.least, recipe.most});
  if (is_float(tensor.type)) drawn = scaled_by(drawn, std::ldexp(1, recipe.exponent));
  if (recipe.either_sign) drawn = {0, 0, drawn.mean_square()};
  if (task_.inputs[id].constant) std::swap(drawn.fixed, drawn.live);
  return drawn;
}

Moments MomentEstimate::of_node(const Expr& node) {
  const auto operand = [&](size_t i) { return (*this)(node->args[i]); };
  if (is_shifted_byte(node)) {
    return added((*this)(node->args[0]->args[0]), {is_signed_integer(node.type()) ? -128.0 : 128.0});
  }
  switch (node->op) {
    case Op::constant: return {is_float(node.type()) ? node->real : static_cast<double>(node->integer)};
    case Op::index_value: return evenly_over(node->indices[0].range());
    case Op::load: return of_load(node->tensor);
    case Op::reduce: return reduced(node, operand(0));
    case Op::select: return selected(node, operand(1), operand(2));
    case Op::cast: return converted(node, operand(0));
    case Op::floor:
    case Op::ceil:
    case Op::round:
    case Op::rem:
    case Op::pow: return operand(0);
    case Op::neg: return scaled_by(operand(0), -1);
    case Op::add: return added(operand(0), operand(1));
    case Op::sub: return added(operand(0), scaled_by(operand(1), -1));
    case Op::div: return divided(operand(0), operand(1));
    case Op::fma: return added(multiplied(operand(0), operand(1)), operand(2));
    case Op::min: return smaller_of(operand(0), operand(1));
    case Op::max: return larger_of(operand(0), operand(1));
    case Op::abs: return larger_of(operand(0), scaled_by(operand(0), -1));
    case Op::mul: {
      Moments product = multiplied(operand(0), operand(1));
      if (node->args[0] == node->args[1]) product.mean = operand(0).mean_square();
      return product;
    }
    case Op::sqrt: return operand(0).mean > 0 ? scaled_by(operand(0), 1 / std::sqrt(operand(0).mean)) : operand(0);
    case Op::exp: return clamped_to(added(operand(0), {1}), 0, std::numbers::e);
    case Op::log:
    case Op::erf:
    case Op::tanh:
    case Op::sin:
    case Op::cos:
    case Op::atan: return clamped_to(operand(0), -1, 1);
    default: return is_nibble(node) ? evenly_over(nibble_values) : any_value_of(node.type());
  }
}

}  // namespace nt
