// Literals, types and operations on single elements.
#include <algorithm>

#include "api/errors.hpp"
#include "api/te/nodes.hpp"
#include "graph/ops/operands.hpp"
#include "graph/ops/scalar.hpp"
#include "runtime/element_type.hpp"

namespace nt::te {
namespace {

using ops::require;

/// Every pass over an expression recurses.
constexpr int deepest_expression = 1000;

bool is_bounded(const Range& range) { return range.min >= -max_elements && range.max <= max_elements; }

DType common_type(const api::Expr& a, const api::Expr& b) {
  const DType x = working_type(a), y = working_type(b);
  const auto kind = [](DType type) { return is_float(type) ? 2 : is_integer(type) ? 1 : 0; };
  if (kind(x) != kind(y)) return kind(x) > kind(y) ? x : y;
  if (a.node().is_literal != b.node().is_literal) return a.node().is_literal ? y : x;
  const auto [narrow, wide] = byte_size(x) <= byte_size(y) ? std::pair(x, y) : std::pair(y, x);
  if (is_signed_integer(x) == is_signed_integer(y) || (is_signed_integer(wide) && byte_size(wide) > byte_size(narrow)))
    return wide;
  require(x != DType::u64 && y != DType::u64, "no type holds both {} and {}; cast one of them", to_string(x),
          to_string(y));
  return DType::i64;
}

api::Expr literal_of(Expr value) {
  api::Expr::Node node = make_expr(std::move(value), {}).node();
  node.is_literal = true;
  return api::Expr(std::make_shared<const api::Expr::Node>(std::move(node)));
}

bool is_number(const api::Expr& x) { return x.node().is_literal && x.node().value->op == Op::constant; }

/// Arithmetic on float literals alone gives a literal, in double precision.
std::optional<api::Expr> on_literals(Op op, DType type, const std::vector<api::Expr>& operands) {
  if (!is_float(type) || !std::ranges::all_of(operands, is_number)) return std::nullopt;
  std::vector<Expr> values;
  for (const api::Expr& operand : operands) values.push_back(converted(operand, DType::f64));
  return literal_of(op == Op::rem ? ops::floor_remainder(values[0], values[1]) : apply(op, values));
}

/// Booleans count as 0 and 1.
DType number_type(DType type) { return type == DType::boolean ? DType::i64 : type; }

/// Keeps arithmetic on indices a linear form, which is what lets schedules tile and vectorise along it.
std::optional<Index> index_arithmetic(Op op, const Expr& left, const Expr& right) {
  const std::optional<Index> a = as_index(left), b = as_index(right);
  if (!a || !b || !is_bounded(a->range()) || !is_bounded(b->range())) return std::nullopt;
  if (op == Op::add || op == Op::sub) return op == Op::add ? *a + *b : *a - *b;
  if (op == Op::mul && (a->is_constant() || b->is_constant())) {
    const Index& form = a->is_constant() ? *b : *a;
    const int64_t factor = (a->is_constant() ? *a : *b).offset();
    const int64_t largest = std::max({-form.range().min, form.range().max, int64_t{1}});
    return std::abs(factor) <= max_elements / largest ? std::optional(form * factor) : std::nullopt;
  }
  if (op == Op::mul || !b->is_constant() || b->offset() <= 0) return std::nullopt;
  return op == Op::div ? *a / b->offset() : *a % b->offset();
}

std::optional<Range> bounds_of(Op op, const std::optional<Range>& a, const std::optional<Range>& b) {
  if (op == Op::rem && b && b->min > 0) return Range{0, b->max - 1};
  if (!a || !b || !is_bounded(*a) || !is_bounded(*b)) return std::nullopt;
  if (op == Op::add) return Range{a->min + b->min, a->max + b->max};
  return op == Op::sub ? std::optional(Range{a->min - b->max, a->max - b->min}) : std::nullopt;
}

api::Expr arithmetic(Op op, const api::Expr& left, const api::Expr& right) {
  return with_public_errors([&] {
    const DType type = number_type(common_type(left, right));
    if (const auto literal = on_literals(op, type, {left, right})) return *literal;
    const Expr a = converted(left, type), b = converted(right, type);
    const bool divides = op == Op::div || op == Op::rem;
    require(!divides || is_float(type) || b->op != Op::constant || b->integer != 0, "an integer is divided by zero");
    if (const std::optional<Index> index = index_arithmetic(op, a, b))
      return make_expr(index_value(*index), {left, right});
    const Expr value = op == Op::rem                      ? ops::floor_remainder(a, b)
                       : op == Op::div && !is_float(type) ? ops::floor_quotient(a, b)
                                                          : apply(op, {a, b});
    // A narrower type may wrap around.
    const bool has_bounds = is_integer(type) && (op == Op::rem || byte_size(type) >= 4);
    std::optional<Range> bounds = has_bounds ? bounds_of(op, left.node().bounds, right.node().bounds) : std::nullopt;
    if (bounds && type != DType::i64 && (bounds->min < 0 || bounds->max > INT32_MAX)) bounds.reset();
    return make_expr(value, {left, right}, bounds);
  });
}

api::Expr same_type(Op op, const api::Expr& left, const api::Expr& right) {
  return with_public_errors([&] {
    const DType type = common_type(left, right);
    if (const auto literal = on_literals(op, type, {left, right})) return *literal;
    const Expr a = converted(left, type), b = converted(right, type);
    // As a range test, a border is decided once for a whole tile.
    if (const auto gap = op == Op::lt || op == Op::le ? index_arithmetic(Op::sub, b, a) : std::nullopt) {
      const Index room = *gap - (op == Op::lt ? 1 : 0);
      return make_expr(in_range(room, room.range().max + 1), {left, right});
    }
    return make_expr(apply(op, {a, b}), {left, right});
  });
}

api::Expr unary(Op op, const api::Expr& x) {
  return with_public_errors([&] {
    if (const auto literal = on_literals(op, working_type(x), {x})) return *literal;
    return make_expr(apply(op, {converted(x, working_type(x))}), {x});
  });
}

api::Expr rounded(Op op, const api::Expr& x) { return is_float(working_type(x)) ? unary(op, x) : x; }

api::Expr in_floats(const api::Expr& x) {
  if (is_float(working_type(x))) return x;
  return is_number(x) ? literal_of(converted(x, DType::f64)) : api::cast(x, NETTUNE_FLOAT32);
}

}  // namespace

void Scope::add(const Scope& other) {
  vars.insert(other.vars.begin(), other.vars.end());
  sources.insert(other.sources.begin(), other.sources.end());
  doubts.insert(other.doubts.begin(), other.doubts.end());
  depth = std::max(depth, other.depth + 1);
  require(depth <= deepest_expression, "an expression is nested over {} deep\n  write a long sum as a reduction",
          deepest_expression);
}

DType dtype_of(nettune_type type) {
  const runtime::ElementType* found = runtime::find_element_type(type);
  require(found != nullptr, "the element type {} is unknown", static_cast<int>(type));
  return *parse_dtype(found->name);
}

nettune_type public_type(DType type) { return runtime::find_element_type(to_string(type))->code; }

std::optional<Index> as_index(const Expr& value) {
  if (value->op == Op::index_value) return value->indices[0];
  return value->op == Op::constant && value.type() == DType::i64 ? std::optional<Index>(value->integer) : std::nullopt;
}

api::Expr make_expr(Expr value, const std::vector<api::Expr>& operands, std::optional<Range> bounds) {
  api::Expr::Node node{.value = std::move(value), .bounds = bounds};
  if (const std::optional<Index> index = as_index(node.value)) node.bounds = index->range();
  for (const api::Expr& operand : operands) node.scope.add(operand.node().scope);
  return api::Expr(std::make_shared<const api::Expr::Node>(std::move(node)));
}

DType working_type(const api::Expr& x) {
  // A float literal is kept as a double, for the float64 that it may meet.
  const DType type = x.node().value.type();
  return is_half(type) || (x.node().is_literal && type == DType::f64) ? DType::f32 : type;
}

Expr converted(const api::Expr& x, DType type) {
  const Expr& value = x.node().value;
  if (x.node().is_literal && value->op == Op::select) {
    const auto branch = [&](size_t i) { return converted(literal_of(value->args[i]), type); };
    return select(value->args[0], branch(1), branch(2));
  }
  const Expr result = cast(type, is_half(value.type()) && value.type() != type ? cast(DType::f32, value) : value);
  if (is_number(x) && is_integer(value.type()) && is_integer(type)) {
    require(result->integer == value->integer && (value->integer >= 0 || is_signed_integer(type)),
            "the literal {} does not fit {}", value->integer, to_string(type));
  }
  return result;
}

}  // namespace nt::te

namespace nettune::te {

namespace inner = nt::te;
using nt::Op;

Expr::Expr(double value) : Expr(inner::literal_of(nt::real_constant(nt::DType::f64, value))) {}

Expr Expr::literal(int64_t value, bool is_bool) {
  return inner::literal_of(nt::integer_constant(is_bool ? nt::DType::boolean : nt::DType::i64, value));
}

nettune_type Expr::type() const {
  return inner::public_type(node_->is_literal ? inner::working_type(*this) : node_->value.type());
}

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return nt::with_public_errors([&] {
    // A choice between literals is one too.
    const bool is_literal = if_true.node().is_literal && if_false.node().is_literal;
    nt::DType type = inner::common_type(if_true, if_false);
    if (is_literal && is_float(type)) type = nt::DType::f64;
    const nt::Expr& test = condition.node().value;
    Expr::Node node{nt::select(test, inner::converted(if_true, type), inner::converted(if_false, type))};
    node.is_literal = is_literal;
    node.scope.add(condition.node().scope);
    inner::add_guarded(node.scope, if_true, test, true);
    inner::add_guarded(node.scope, if_false, test, false);
    return Expr(std::make_shared<const Expr::Node>(std::move(node)));
  });
}

Expr cast(const Expr& x, nettune_type type) {
  return nt::with_public_errors([&] {
    const nt::DType wanted = inner::dtype_of(type);
    return inner::make_expr(inner::converted(x, wanted), {x},
                            wanted == nt::DType::i64 ? x.node().bounds : std::nullopt);
  });
}

Expr operator-(const Expr& x) { return inner::as_index(x.node().value) ? 0 - x : inner::unary(Op::neg, x); }
Expr operator+(const Expr& a, const Expr& b) { return inner::arithmetic(Op::add, a, b); }
Expr operator-(const Expr& a, const Expr& b) { return inner::arithmetic(Op::sub, a, b); }
Expr operator*(const Expr& a, const Expr& b) { return inner::arithmetic(Op::mul, a, b); }
Expr operator/(const Expr& a, const Expr& b) { return inner::arithmetic(Op::div, a, b); }
Expr operator%(const Expr& a, const Expr& b) { return inner::arithmetic(Op::rem, a, b); }
Expr operator==(const Expr& a, const Expr& b) { return inner::same_type(Op::eq, a, b); }
Expr operator!=(const Expr& a, const Expr& b) { return inner::same_type(Op::ne, a, b); }
Expr operator<(const Expr& a, const Expr& b) { return inner::same_type(Op::lt, a, b); }
Expr operator<=(const Expr& a, const Expr& b) { return inner::same_type(Op::le, a, b); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
Expr operator~(const Expr& x) { return inner::unary(Op::bit_not, x); }
Expr operator&(const Expr& a, const Expr& b) { return inner::same_type(Op::bit_and, a, b); }
Expr operator|(const Expr& a, const Expr& b) { return inner::same_type(Op::bit_or, a, b); }
Expr operator^(const Expr& a, const Expr& b) { return inner::same_type(Op::bit_xor, a, b); }
Expr minimum(const Expr& a, const Expr& b) { return inner::same_type(Op::min, a, b); }
Expr maximum(const Expr& a, const Expr& b) { return inner::same_type(Op::max, a, b); }

Expr pow(const Expr& base, const Expr& exponent) {
  return nt::with_public_errors([&] {
    const nt::DType type = inner::number_type(inner::common_type(base, exponent));
    if (const auto literal = inner::on_literals(Op::pow, type, {base, exponent})) return *literal;
    const std::optional<nt::Range>& bounds = exponent.node().bounds;
    nt::ops::require(is_float(type) || !bounds || bounds->min >= 0,
                     "an integer is raised to a negative power\n  make the base a float");
    return inner::make_expr(nt::ops::power(inner::converted(base, type), inner::converted(exponent, type)),
                            {base, exponent});
  });
}

Expr abs(const Expr& x) { return inner::unary(Op::abs, x); }
Expr floor(const Expr& x) { return inner::rounded(Op::floor, x); }
Expr ceil(const Expr& x) { return inner::rounded(Op::ceil, x); }
Expr round(const Expr& x) { return inner::rounded(Op::round, x); }
Expr sqrt(const Expr& x) { return inner::unary(Op::sqrt, inner::in_floats(x)); }
Expr exp(const Expr& x) { return inner::unary(Op::exp, inner::in_floats(x)); }
Expr log(const Expr& x) { return inner::unary(Op::log, inner::in_floats(x)); }
Expr erf(const Expr& x) { return inner::unary(Op::erf, inner::in_floats(x)); }
Expr tanh(const Expr& x) { return inner::unary(Op::tanh, inner::in_floats(x)); }
Expr sigmoid(const Expr& x) { return 1 / (exp(-inner::in_floats(x)) + 1); }
Expr sin(const Expr& x) { return inner::unary(Op::sin, inner::in_floats(x)); }
Expr cos(const Expr& x) { return inner::unary(Op::cos, inner::in_floats(x)); }
Expr atan(const Expr& x) { return inner::unary(Op::atan, inner::in_floats(x)); }

}  // namespace nettune::te
