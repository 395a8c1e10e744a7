// Follows a model's arithmetic on shapes. A small tensor that depends only on sizes is worked out element by element,
// so that a later Reshape or Slice gets formulas, and so that an element which is fixed after all becomes a constant.

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "graph/expr/rewrite.hpp"
#include "graph/graph.hpp"
#include "graph/ops/scalar.hpp"

namespace nt {
namespace {

/// Twice the largest rank, as a padding has two amounts for each axis.
constexpr int64_t longest_size_list = 128;
/// Floats hold whole numbers up to here exactly, and a scale of a size is a multiple of the inverse of the other.
constexpr int64_t largest_exact_float = 1 << 24, finest_scale = 1024;

/// An exact value. Only a float has a denominator other than 1.
struct Ratio {
  Extent numerator;
  int64_t denominator = 1;
};

using MaybeRatio = std::optional<Ratio>;

MaybeRatio ratio_of_constant(const Expr& constant) {
  if (!is_float(constant.type())) {
    return constant->integer >= -max_elements && constant->integer <= max_elements
               ? MaybeRatio(Ratio{constant->integer})
               : std::nullopt;
  }
  for (int64_t denominator = 1; denominator <= finest_scale; denominator *= 2) {
    const double scaled = constant->real * static_cast<double>(denominator);
    if (std::fabs(scaled) <= largest_exact_float && scaled == std::floor(scaled)) {
      return Ratio{static_cast<int64_t>(scaled), denominator};
    }
  }
  return std::nullopt;
}

/// Rounds towards zero.
MaybeRatio quotient_of(const Extent& a, const Extent& b) {
  if (const std::optional<Extent> exact = exact_quotient(a, b)) return Ratio{*exact};
  return !b.varies() && b > 0 ? MaybeRatio(Ratio{larger(a, 0) / b - larger(-a, 0) / b}) : std::nullopt;
}

MaybeRatio ratio_of_operation(const Expr& node, const Ratio& a, const Ratio& b) {
  const bool is_real = is_float(node.type());
  if (node->op == Op::floor) return Ratio{a.numerator / a.denominator};
  if (node->op == Op::ceil) return Ratio{ceil_div(a.numerator, a.denominator)};
  if (node->op == Op::cast) return is_real ? a : quotient_of(a.numerator, a.denominator);
  // A third has been rounded. That cannot move it past a whole number, but further arithmetic could.
  if (!std::has_single_bit(static_cast<uint64_t>(a.denominator * b.denominator))) return std::nullopt;
  const Extent x = a.numerator * b.denominator, y = b.numerator * a.denominator;
  const int64_t common = a.denominator * b.denominator;
  switch (node->op) {
    case Op::neg: return Ratio{-a.numerator, a.denominator};
    case Op::abs: return Ratio{larger(a.numerator, -a.numerator), a.denominator};
    case Op::add: return Ratio{x + y, common};
    case Op::sub: return Ratio{x - y, common};
    case Op::min: return Ratio{smaller(x, y), common};
    case Op::max: return Ratio{larger(x, y), common};
    case Op::mul: return Ratio{a.numerator * b.numerator, common};
    case Op::div:
      if (!is_real) return quotient_of(x, y);
      return !y.varies() && y > 0 ? MaybeRatio(Ratio{x, y}) : std::nullopt;
    case Op::rem: {
      const MaybeRatio whole = is_real ? std::nullopt : quotient_of(x, y);
      return whole ? MaybeRatio(Ratio{x - whole->numerator * y}) : whole;
    }
    default: return std::nullopt;
  }
}

/// Whether the node's type holds every value that the ratio can take.
bool fits_type(const Expr& node, const Ratio& value) {
  const int64_t least = value.numerator.least(), most = value.numerator.most();
  if (is_float(node.type()))
    return !is_half(node.type()) && std::max({-least, most, value.denominator}) <= largest_exact_float;
  const auto holds = [&](int64_t end) { return integer_constant(node.type(), end)->integer == end; };
  return holds(least) && holds(most) && (least >= 0 || is_signed_integer(node.type()));
}

MaybeRatio ratio_of(const Expr& node, int depth = 0) {
  constexpr int deepest = 12;
  if (node->op == Op::constant) return ratio_of_constant(node);
  if (node->op == Op::index_value) {
    const Extent lowest = node->indices[0].lowest();
    return lowest == node->indices[0].highest() ? MaybeRatio(Ratio{lowest}) : std::nullopt;
  }
  if (node->args.empty() || node->args.size() > 2 || node.type() == DType::boolean || depth == deepest) return {};
  for (int side = 0; node->op == Op::min && is_signed_integer(node.type()) && side < 2; ++side) {
    // Exporters write "no limit" as the largest integer.
    const Expr& limit = node->args[side];
    if (limit->op == Op::constant && limit->integer > max_elements) return ratio_of(node->args[1 - side], depth + 1);
  }
  const MaybeRatio a = ratio_of(node->args[0], depth + 1);
  const MaybeRatio b = node->args.size() == 2 ? ratio_of(node->args[1], depth + 1) : Ratio{};
  const MaybeRatio result = a && b ? ratio_of_operation(node, *a, *b) : std::nullopt;
  return result && fits_type(node, *result) ? result : std::nullopt;
}

/// Writes an integer as one formula, and a comparison as one of formulas, which their ranges may decide.
Expr as_formula(const Expr& node) {
  if (is_comparison(node->op)) {
    const MaybeRatio a = ratio_of(node->args[0]), b = ratio_of(node->args[1]);
    if (!a || !b || a->denominator != 1 || b->denominator != 1) return node;
    return nt::apply(node->op, {index_value(a->numerator), index_value(b->numerator)});
  }
  const MaybeRatio value = is_integer(node.type()) && node->op != Op::constant ? ratio_of(node) : std::nullopt;
  return value ? cast(node.type(), index_value(value->numerator)) : node;
}

/// If the node is a division by a positive number that rounds down, or its remainder, that as one formula.
Expr floored(const Expr& node) {
  if (node->op != Op::select || !is_signed_integer(node.type())) return node;
  const Expr& truncated = node->args[1]->op == Op::div ? node->args[1] : node->args[2];
  if (truncated->op != Op::div && truncated->op != Op::rem) return node;
  const Expr &a = truncated->args[0], &b = truncated->args[1];
  const MaybeRatio x = ratio_of(a), y = ratio_of(b);
  if (!x || !y || y->numerator.varies() || y->numerator <= 0) return node;
  if (node == ops::floor_quotient(a, b)) return cast(node.type(), index_value(x->numerator / y->numerator));
  return node == ops::floor_remainder(a, b) ? cast(node.type(), index_value(x->numerator % y->numerator)) : node;
}

/// The remainder within a quotient is a choice by sign too, so quotients are recognised first.
Expr as_formulas(const Expr& element) {
  const auto quotient = [](const Expr& node) {
    return node->op == Op::select && node->args[1]->op == Op::div ? floored(node) : node;
  };
  return rewrite(rewrite(rewrite(element, quotient), floored), as_formula);
}

/// The terms one after another, if they are few.
Expr written_out(const Expr& reduction) {
  const Shape shape = extents_of(reduction->axes);
  if (varies(shape) || element_count(shape) > longest_size_list || gives_position(reduction->reducer)) return reduction;
  Expr total = identity_of(reduction->reducer, reduction.type());
  for (int64_t step = 0; step < element_count(shape); ++step) {
    const Expr term = substitute(reduction->args[0], bind_vars(reduction->axes, unflatten(step, shape)));
    total = nt::apply(combiner(reduction->reducer), {total, term});
  }
  return total;
}

}  // namespace

std::vector<Expr> Graph::elements_of(const Stage& stage) const {
  const auto is_small = [](const Shape& shape) { return !varies(shape) && element_count(shape) <= longest_size_list; };
  const auto is_known = [&](int id) {
    return !nodes_[id].elements.empty() || (nodes_[id].constant && is_small(tensor(id).shape));
  };
  if (!is_small(stage.tensor.shape) || !std::ranges::all_of(loaded_tensors(stage.body), is_known)) return {};
  const Expr body =
      rewrite(stage.body, [](const Expr& node) { return node->op == Op::reduce ? written_out(node) : node; });
  bool is_closed = true;
  const auto close = [&](const Expr& node) {
    if (node->op != Op::load && node->op != Op::reduce) return node;
    const Index position = flatten(node->indices, node->tensor.shape);
    if (node->op == Op::reduce || !position.is_constant()) {
      is_closed = false;
      return node;
    }
    if (!is_constant(node->tensor)) return nodes_[node->tensor.id].elements[position.offset()];
    const Array values = value(node->tensor);
    return is_float(node.type()) ? real_constant(node.type(), values.real(position.offset()))
                                 : integer_constant(node.type(), values.integer(position.offset()));
  };
  std::vector<Expr> elements;
  for (int64_t i = 0; i < element_count(stage.tensor.shape); ++i) {
    const Expr element = substitute(body, bind_vars(stage.axes, unflatten(i, stage.tensor.shape)));
    elements.push_back(as_formulas(rewrite(element, close)));
    // Large expressions would grow with each further step.
    if (!is_closed || has_lookup(elements.back()) || node_count(elements.back()) > longest_size_list) return {};
  }
  return elements;
}

Tensor Graph::add_elements(const Shape& shape, std::vector<Expr> elements) {
  const DType type = elements[0].type();
  if (std::ranges::all_of(elements, [](const Expr& element) { return element->op == Op::constant; })) {
    Array values(type, shape);
    for (int64_t i = 0; i < values.size(); ++i) {
      is_float(type) ? values.set_real(i, elements[i]->real) : values.set_integer(i, elements[i]->integer);
    }
    return constant(values);
  }
  const Stage stage = make_stage(size(), shape, [&](const Indices& at) {
    Expr chosen = elements[0];
    for (int64_t i = 1; i < std::ssize(elements); ++i) {
      chosen = select(in_range(flatten(at, shape) - i, 1), elements[i], chosen);
    }
    return chosen;
  });
  nodes_.push_back({.stage = stage, .elements = std::move(elements), .region = control.region});
  return stage.tensor;
}

Tensor Graph::size_list(const Shape& shape, const std::vector<Extent>& values) {
  if (values.empty()) return constant(Array(DType::i64, shape));
  std::vector<Expr> elements;
  for (const Extent& size : values) elements.push_back(index_value(size));
  return add_elements(shape, std::move(elements));
}

std::optional<Extent> formula_of(const Expr& element) {
  const MaybeRatio value =
      element->op == Op::constant && !is_float(element.type()) ? Ratio{element->integer} : ratio_of(element);
  return value && value->denominator == 1 ? std::optional(value->numerator) : std::nullopt;
}

Expr Graph::element(const Tensor& tensor, int64_t position) const {
  constexpr int deepest = 32;
  std::unordered_map<Expr, Expr, ExprHash> known;
  const auto follow = [&](const auto& self, const Expr& node, int depth) -> Expr {
    if (node->op != Op::load || varies(node->tensor.shape) || depth == deepest) return node;
    const auto is_fixed = [](const Index& index, const Extent& extent) {
      return index.is_constant() && index.within(extent);
    };
    if (!std::ranges::equal(node->indices, node->tensor.shape, is_fixed)) return node;
    const Node& source = nodes_[node->tensor.id];
    const int64_t offset = flatten(node->indices, node->tensor.shape).offset();
    if (!source.elements.empty()) return source.elements[offset];
    if (element_count(node->tensor.shape) > longest_size_list) return node;
    if (source.constant) {
      const Array values = value(node->tensor);
      return is_float(node.type()) ? real_constant(node.type(), values.real(offset))
                                   : integer_constant(node.type(), values.integer(offset));
    }
    if (!source.stage.body || has_reduction(source.stage.body) || has_lookup(source.stage.body)) return node;
    if (const auto found = known.find(node); found != known.end()) return found->second;
    const Expr own = as_formulas(rewrite(substitute(source.stage.body, bind_vars(source.stage.axes, node->indices)),
                                         [&](const Expr& inner) { return self(self, inner, depth + 1); }));
    return known[node] = node_count(own) > longest_size_list ? node : own;
  };
  return follow(follow, load(tensor, unflatten(position, tensor.shape)), 0);
}

std::optional<Shape> Graph::sizes(const Tensor& tensor) const {
  if (nodes_[tensor.id].elements.empty()) return std::nullopt;
  Shape values;
  for (const Expr& element : nodes_[tensor.id].elements) {
    const std::optional<Extent> value = formula_of(element);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

}  // namespace nt
