#include "graph/expr/expr.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <set>

#include "graph/base/convert.hpp"
#include "graph/base/error.hpp"
#include "graph/base/hash.hpp"
#include "graph/expr/arithmetic.hpp"

namespace nt {
namespace {

Expr make(ExprNode node) {
  uint64_t hash = mix_hash(static_cast<uint64_t>(node.op) << 16 | static_cast<uint64_t>(node.type) << 8 |
                               static_cast<uint64_t>(node.reducer),
                           node.tensor.id);
  hash = mix_hash(mix_hash(hash, std::bit_cast<uint64_t>(node.real)), node.integer);
  for (const Expr& arg : node.args) hash = mix_hash(hash, arg->hash);
  for (const Index& index : node.indices) hash = mix_hash(hash, index.hash());
  for (const Var& axis : node.axes) hash = mix_hash(hash, axis.id);
  node.hash = hash;
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

/// Pairs already compared, without which shared operands would take exponential time.
using Compared = std::set<std::pair<const ExprNode*, const ExprNode*>>;

bool equal(const ExprNode& a, const ExprNode& b, Compared& compared) {
  if (&a == &b) return true;
  if (a.hash != b.hash || a.op != b.op || a.type != b.type || a.integer != b.integer || a.reducer != b.reducer ||
      std::bit_cast<uint64_t>(a.real) != std::bit_cast<uint64_t>(b.real) || a.tensor != b.tensor || a.axes != b.axes ||
      a.indices != b.indices) {
    return false;
  }
  if (a.args.size() > 1 && !compared.emplace(&a, &b).second) return true;
  return std::ranges::equal(a.args, b.args, [&](const Expr& x, const Expr& y) { return equal(*x, *y, compared); });
}

bool is_constant(const Expr& expr) { return expr->op == Op::constant; }

bool never_in_range(const Index& index, const Extent& extent) {
  const Range range = index.range();
  const bool never = extent.most() <= 0 || range.max < 0 || range.min >= extent.most() ||
                     (index.varies() && (index.highest().most() < 0 || surely_at_most(extent, index.lowest())));
  return never && !index.has_lookup();
}

/// The result of a comparison of indices that their ranges decide; otherwise nothing.
Expr decided(Op op, const Expr& a, const Expr& b) {
  const auto is_index = [](const Expr& side) {
    return side->op == Op::index_value
               ? !side->indices[0].has_lookup()
               : is_constant(side) && side->integer > -max_elements && side->integer < max_elements;
  };
  if (!is_comparison(op) || a.type() != DType::i64 || !is_index(a) || !is_index(b)) return {};
  const auto index_of = [](const Expr& side) { return is_constant(side) ? Index(side->integer) : side->indices[0]; };
  const Index gap = index_of(a) - index_of(b);
  if (!index_of(a).varies() && !index_of(b).varies()) return {};
  const int64_t low = gap.lowest().least(), high = gap.highest().most();
  const auto result = [&](int64_t value) { return evaluate_integer(op, DType::i64, value, 0, 0); };
  const bool is_even = result(low) == result(high) && result(low) == result(std::max(low, std::min<int64_t>(0, high)));
  return is_even ? integer_constant(DType::boolean, result(low)) : Expr();
}

bool accepts(Op op, DType type) {
  switch (op_facts[op].takes) {
    case Takes::numbers: return !is_half(type) && type != DType::boolean;
    case Takes::floats: return !is_half(type) && is_float(type);
    case Takes::integers: return is_integer(type);
    case Takes::bits: return !is_float(type);
    default: return !is_half(type);
  }
}

void require_same_type(std::string_view operation, const Expr& a, const Expr& b) {
  if (a.type() == b.type()) return;
  throw InputError(fmt::format("{} mixes the types {} and {}", operation, to_string(a.type()), to_string(b.type())));
}

/// The result where one operand is a constant that decides it; otherwise nothing. Exact for every float.
Expr drop_neutral(Op op, const Expr& other, const Expr& constant) {
  if (!is_constant(constant)) return {};
  const DType type = constant.type();
  if (op == Op::mul && (is_float(type) ? constant->real == 1 : constant->integer == 1)) return other;
  if (op == Op::add && !is_float(type) && constant->integer == 0) return other;
  if (type == DType::boolean && op == Op::bit_and) return constant->integer != 0 ? other : constant;
  if (type == DType::boolean && op == Op::bit_or) return constant->integer != 0 ? constant : other;
  return {};
}

}  // namespace

DType Expr::type() const { return node_->type; }

bool Expr::operator==(const Expr& other) const {
  if (!node_ || !other.node_) return node_ == other.node_;
  Compared compared;
  return equal(*node_, *other.node_, compared);
}

Expr real_constant(DType type, double value) {
  if (!is_float(type)) return integer_constant(type, real_to_integer(type, value));
  return make({.type = type, .real = round_to(type, value)});
}

Expr integer_constant(DType type, int64_t value) {
  if (is_float(type)) return real_constant(type, integer_to_real(DType::i64, value, type));
  return make({.type = type, .integer = wrap_to(type, value)});
}

Expr index_value(const Index& index) {
  if (index.is_constant()) return integer_constant(DType::i64, index.offset());
  return make({.op = Op::index_value, .type = DType::i64, .indices = {index}});
}

Expr in_range(const Index& index, const Extent& extent) {
  if (index.within(extent) && !index.has_lookup()) return integer_constant(DType::boolean, 1);
  if (never_in_range(index, extent)) return integer_constant(DType::boolean, 0);
  if (extent.varies()) {
    Expr all = integer_constant(DType::boolean, 1);
    for (const RangeTest& test : range_tests(index, extent)) all = both(all, in_range(test.index, test.extent));
    return all;
  }
  return make({.op = Op::in_range, .type = DType::boolean, .integer = extent, .indices = {index}});
}

Expr load(const Tensor& tensor, Indices indices) {
  return load(tensor, std::move(indices), integer_constant(tensor.type, 0));
}

Expr load(const Tensor& tensor, Indices indices, const Expr& fill) {
  if (indices.size() != tensor.shape.size()) {
    throw InputError(fmt::format("a tensor of rank {} is given {} indices", tensor.rank(), indices.size()));
  }
  ensure(is_constant(fill) && fill.type() == tensor.type, "a fill value must be a constant of the tensor's type");
  for (size_t i = 0; i < indices.size(); ++i) {
    if (never_in_range(indices[i], tensor.shape[i])) return fill;
  }
  return make({.op = Op::load, .type = tensor.type, .args = {fill}, .tensor = tensor, .indices = std::move(indices)});
}

Expr identity_of(Reducer reducer, DType type) {
  if (!seeks_extreme(reducer)) {
    return integer_constant(type, reducer == Reducer::product ? 1 : 0);
  }
  const bool seeks_largest = combiner(reducer) == Op::max;
  if (type == DType::boolean) return integer_constant(type, seeks_largest ? 0 : 1);
  const double infinity = std::numeric_limits<double>::infinity();
  return real_constant(type, seeks_largest ? -infinity : infinity);
}

Expr both(const Expr& a, const Expr& b) { return apply(Op::bit_and, {a, b}); }

Expr reduce(Reducer reducer, std::vector<Var> axes, const Expr& body) {
  if (!accepts(combiner(reducer), body.type())) {
    throw InputError(fmt::format("{} does not take {} values", to_string(reducer), to_string(body.type())));
  }
  const bool empty = is_empty(extents_of(axes));
  std::erase_if(axes, [](const Var& axis) { return axis.extent == 1; });
  if (gives_position(reducer) && (empty || axes.empty())) return integer_constant(DType::i64, 0);
  if (empty) return identity_of(reducer, body.type());
  if (axes.empty()) return body;
  return make({.op = Op::reduce,
               .type = gives_position(reducer) ? DType::i64 : body.type(),
               .args = {body},
               .reducer = reducer,
               .axes = std::move(axes)});
}

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  if (condition.type() != DType::boolean) throw InputError("the condition of a select must be a bool");
  require_same_type("select", if_true, if_false);
  if (is_constant(condition)) return condition->integer != 0 ? if_true : if_false;
  return make({.op = Op::select, .type = if_true.type(), .args = {condition, if_true, if_false}});
}

Expr cast(DType type, const Expr& value) {
  const DType from = value.type();
  if (from == type) return value;
  if (!is_constant(value)) return make({.op = Op::cast, .type = type, .args = {value}});
  if (is_float(from)) return real_constant(type, value->real);
  if (is_float(type)) return real_constant(type, integer_to_real(from, value->integer, type));
  return integer_constant(type, value->integer);
}

Expr bitcast(DType type, const Expr& value) {
  const DType from = value.type();
  if (from == type) return value;
  if (byte_size(from) != byte_size(type) || from == DType::boolean || type == DType::boolean) {
    throw InputError(fmt::format("the bits of a {} cannot be read as a {}", to_string(from), to_string(type)));
  }
  if (!is_constant(value)) return make({.op = Op::bitcast, .type = type, .args = {value}});
  const int64_t bits = is_float(from) ? real_to_bits(from, value->real) : value->integer;
  return is_float(type) ? real_constant(type, bits_to_real(type, bits)) : integer_constant(type, bits);
}

Expr apply(Op op, std::vector<Expr> args) {
  if (!is_arithmetic(op) || std::ssize(args) != operand_count(op)) {
    throw InputError(fmt::format("{} cannot be applied to {} operands", to_string(op), args.size()));
  }
  const DType type = args[0].type();
  for (const Expr& arg : args) require_same_type(to_string(op), args[0], arg);
  if (!accepts(op, type)) throw InputError(fmt::format("{} does not take {} values", to_string(op), to_string(type)));
  const DType result = is_comparison(op) ? DType::boolean : type;
  if (std::ranges::all_of(args, is_constant)) {
    const ExprNode& a = *args[0];
    const ExprNode& b = *args[args.size() / 2];
    const ExprNode& c = *args.back();
    if (is_float(type)) return real_constant(result, evaluate_real(op, a.real, b.real, c.real));
    return integer_constant(result, evaluate_integer(op, type, a.integer, b.integer, c.integer));
  }
  if (args.size() == 2) {
    if (Expr known = decided(op, args[0], args[1])) return known;
    if (Expr simple = drop_neutral(op, args[0], args[1])) return simple;
    if (Expr simple = drop_neutral(op, args[1], args[0])) return simple;
  }
  return make({.op = op, .type = result, .args = std::move(args)});
}

}  // namespace nt
