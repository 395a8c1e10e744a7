#include "graph/expr/index.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "graph/base/error.hpp"
#include "graph/base/hash.hpp"
#include "graph/expr/expr.hpp"
#include "graph/expr/rewrite.hpp"

namespace nt {
namespace {

using Kind = Compound::Kind;

bool same_atom(const Term& a, const Term& b) {
  if (!a.compound || !b.compound) return !a.compound && !b.compound && a.var == b.var;
  const Compound& x = *a.compound;
  const Compound& y = *b.compound;
  if (&x == &y) return true;
  if (x.hash != y.hash || x.kind != y.kind || x.divisor != y.divisor) return false;
  return x.kind == Kind::lookup ? *x.value == *y.value : x.operand == y.operand;
}

bool atom_before(const Term& a, const Term& b) {
  if (a.compound && b.compound) return a.compound->hash < b.compound->hash;
  return a.compound || b.compound ? !a.compound : a.var.id < b.var.id;
}

void merge_terms(std::vector<Term>& terms) {
  if (terms.size() > 1) std::sort(terms.begin(), terms.end(), atom_before);
  size_t kept = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (kept > 0 && same_atom(terms[kept - 1], terms[i])) {
      terms[kept - 1].coefficient += terms[i].coefficient;
    } else if (kept++ != i) {
      terms[kept - 1] = std::move(terms[i]);
    }
  }
  terms.resize(kept);
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
}

void add_scaled(int64_t& offset, std::vector<Term>& terms, const Index& index, int64_t factor) {
  offset += index.offset() * factor;
  for (const Term& term : index.terms()) terms.push_back({term.coefficient * factor, term.var, term.compound});
}

/// Turns one d × (x / d) + x % d back into x, which is what undoes a reshape. Says whether it found one.
bool recombine(int64_t& offset, std::vector<Term>& terms) {
  if (terms.size() < 2 || !terms[terms.size() - 2].compound) return false;
  for (size_t i = 0; i < terms.size(); ++i) {
    const Term term = terms[i];
    if (!term.compound || term.compound->kind != Kind::remainder || term.compound->divisor.varies()) continue;
    const int64_t factor = term.coefficient * term.compound->divisor;
    const Index quotient = term.compound->operand / term.compound->divisor;
    const auto present = [&](const Term& part) {
      return std::ranges::any_of(terms, [&](const Term& other) {
        return same_atom(part, other) && other.coefficient == part.coefficient * factor;
      });
    };
    if (quotient.is_constant() || !std::ranges::all_of(quotient.terms(), present)) continue;
    terms[i].coefficient = 0;
    add_scaled(offset, terms, quotient, -factor);
    add_scaled(offset, terms, term.compound->operand, term.coefficient);
    return true;
  }
  return false;
}

Index make_compound(Kind kind, Index operand, const Extent& divisor, std::shared_ptr<const Expr> value, Range range) {
  const uint64_t content = value ? (*value)->hash : operand.hash();
  const uint64_t hash = mix_hash(mix_hash(static_cast<uint64_t>(kind), content),
                                 divisor.varies() ? -divisor.formula()->serial : divisor.most());
  auto compound =
      std::make_shared<Compound>(Compound{kind, std::move(operand), divisor, std::move(value), range, hash});
  return {0, {Term{1, {}, std::move(compound)}}};
}

/// index = divisor × whole + rest, where rest has no term that the divisor divides.
struct Split {
  Index whole;
  Index rest;
  bool exact = false;  ///< The rest lies in [0, divisor), so the two are the quotient and the remainder.
};

Split split(const Index& index, int64_t divisor) {
  std::vector<Term> whole;
  std::vector<Term> rest;
  for (const Term& term : index.terms()) {
    if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, term.var, term.compound});
    } else {
      rest.push_back(term);
    }
  }
  const Index remaining(index.offset(), std::move(rest));
  const Range range = remaining.range();
  const bool exact = floor_div(range.min, divisor) == floor_div(range.max, divisor);
  const int64_t carry = floor_div(exact ? range.min : index.offset(), divisor);
  return {Index(carry, std::move(whole)), remaining - carry * divisor, exact};
}

/// The largest proper factor of the divisor by which the index splits exactly, or 1.
int64_t exact_factor(const Index& index, int64_t divisor) {
  int64_t best = 1;
  for (const Term& term : index.terms()) {
    const int64_t factor = std::gcd(term.coefficient, divisor);
    if (factor > best && split(index, factor).exact) best = factor;
  }
  return best;
}

const Compound* sole_compound(const Index& index, Kind kind) {
  if (index.terms().size() != 1 || index.terms()[0].coefficient != 1) return nullptr;
  const Compound* compound = index.terms()[0].compound.get();
  return compound != nullptr && compound->kind == kind && !compound->divisor.varies() ? compound : nullptr;
}

/// Whether the size can be 0 in a run in which the index's variables all have values.
bool may_be_zero_beside(const Extent& size, const Index& index) {
  if (size.least() > 0) return false;
  std::vector<Var> vars;
  const std::function<void(const Index&)> collect = [&](const Index& part) {
    for (const auto& [coefficient, var, compound] : part.terms()) {
      if (compound) collect(compound->operand);
      if (var.varies() && !var.is_size() && std::ranges::count(vars, var) == 0) vars.push_back(var);
    }
  };
  collect(index);
  Extent points = size.factor();
  for (const Var& var : vars) points = points * var.count();
  return !exact_quotient(points, size);
}

Extent end_of(const Index& index, bool upper);

Extent end_of(const Compound& compound, bool upper) {
  const Extent& by = compound.divisor;
  if (compound.kind == Kind::product) return end_of(compound.operand, upper) * by;
  if (compound.kind == Kind::quotient && !by.varies()) return end_of(compound.operand, upper) / by;
  if (!upper) return compound.range.min;
  if (compound.kind == Kind::remainder && by.varies()) {
    // Padding around an empty tensor takes a remainder by 0. That gives 0, which is not inside the tensor.
    return (may_be_zero_beside(by, compound.operand) ? larger(by, 1) : by) - 1;
  }
  const std::optional<Extent> whole =
      compound.kind == Kind::quotient ? exact_quotient(end_of(compound.operand, true) + 1, by) : std::nullopt;
  return whole ? *whole - 1 : Extent(compound.range.max);
}

Extent end_of(const Index& index, bool upper) {
  Extent total = index.offset();
  for (const auto& [coefficient, var, compound] : index.terms()) {
    const bool high = upper == (coefficient > 0);
    const Extent end = compound ? end_of(*compound, high) : var.is_size() ? var.count() : (var.count() - 1) * int{high};
    total = total + end * coefficient;
  }
  return total;
}

/// The same as `split`, for a divisor that varies.
Split split_by_size(const Index& index, const Extent& divisor) {
  Split parts{0, index.offset()};
  for (const Term& term : index.terms()) {
    const bool is_product = term.compound && term.compound->kind == Kind::product;
    const bool is_size = !term.compound && term.var.is_size();
    const Extent factor = is_product ? term.compound->divisor : is_size ? term.var.count() : Extent(1);
    if (const std::optional<Extent> times = exact_quotient(factor * std::abs(term.coefficient), divisor)) {
      parts.whole =
          parts.whole + (is_product ? term.compound->operand : Index(1)) * *times * (term.coefficient < 0 ? -1 : 1);
    } else {
      parts.rest = parts.rest + Index(0, {term});
    }
  }
  parts.exact = parts.rest.within(divisor);
  return parts;
}

}  // namespace

Var fresh_var(const Extent& count) {
  static std::atomic<int64_t> last_id{0};
  return {++last_id, count.capacity(), count.formula()};
}

std::vector<Var> fresh_vars(const Shape& extents) {
  std::vector<Var> vars;
  for (const Extent& extent : extents) vars.push_back(fresh_var(extent));
  return vars;
}

Shape extents_of(const std::vector<Var>& vars) {
  Shape extents;
  for (const Var& var : vars) extents.push_back(var.count());
  return extents;
}

Index::Index(const Var& var) {
  if (var.extent > 1) terms_.push_back({1, var, nullptr});
}

Index::Index(const Extent& size) {
  if (!size.varies()) {
    offset_ = size;
    return;
  }
  for (const auto& [coefficient, atoms] : size.formula()->terms) {
    // A variable is never negative.
    const Extent product = sum_of({{1, atoms}});
    const int64_t shift = product.varies() ? std::min<int64_t>(product.least(), 0) : product.least();
    const Polynomial* rest = (product - shift).formula();
    offset_ += coefficient * shift;
    if (rest != nullptr) terms_.push_back({coefficient, {-rest->serial, rest->most + 1, rest}, nullptr});
  }
  merge_terms(terms_);
}

Index::Index(int64_t offset, std::vector<Term> terms) : offset_(offset), terms_(std::move(terms)) {
  do {
    merge_terms(terms_);
  } while (recombine(offset_, terms_));
}

std::optional<Var> Index::as_var() const {
  if (offset_ != 0 || terms_.size() != 1 || terms_[0].compound || terms_[0].coefficient != 1) return std::nullopt;
  return terms_[0].var;
}

Range Index::range() const {
  Range total{offset_, offset_};
  for (const Term& term : terms_) {
    const Range atom = term.compound ? term.compound->range
                                     : Range{term.var.is_size() ? term.var.formula->least : 0, term.var.extent - 1};
    total.min += term.coefficient * (term.coefficient > 0 ? atom.min : atom.max);
    total.max += term.coefficient * (term.coefficient > 0 ? atom.max : atom.min);
  }
  return total;
}

bool Index::varies() const {
  return std::ranges::any_of(terms_, [](const Term& term) {
    return term.compound ? term.compound->divisor.varies() || term.compound->operand.varies() : term.var.varies();
  });
}

Extent Index::lowest() const { return end_of(*this, false); }
Extent Index::highest() const { return end_of(*this, true); }

bool Index::within(const Extent& extent) const {
  const Range bounds = range();
  if (bounds.min >= 0 && bounds.max < extent.least()) return true;
  if (!varies()) return false;
  if (const std::optional<Var> var = as_var(); var && !var->is_size() && var->count() == extent) return true;
  return (bounds.min >= 0 || lowest().least() >= 0) &&
         (bounds.max < extent.least() || surely_at_most(highest() + 1, extent));
}

bool Index::uses(const Var& var) const { return stride(var) != 0; }

std::optional<int64_t> Index::stride(const Var& var) const {
  int64_t step = 0;
  for (const Term& term : terms_) {
    if (!term.compound) {
      if (term.var.id == var.id) step = term.coefficient;
    } else if (term.compound->value ? nt::uses(*term.compound->value, var) : term.compound->operand.uses(var)) {
      return std::nullopt;
    }
  }
  return step;
}

bool Index::has_lookup() const {
  return std::ranges::any_of(terms_, [](const Term& term) {
    return term.compound && (term.compound->value || term.compound->operand.has_lookup());
  });
}

uint64_t Index::hash() const {
  uint64_t hash = mix_hash(0, offset_);
  for (const Term& term : terms_) {
    hash = mix_hash(mix_hash(hash, term.coefficient), term.compound ? term.compound->hash : term.var.id);
  }
  return hash;
}

bool Index::operator==(const Index& other) const {
  return offset_ == other.offset_ && std::ranges::equal(terms_, other.terms_, [](const Term& a, const Term& b) {
           return a.coefficient == b.coefficient && same_atom(a, b);
         });
}

Index operator+(const Index& a, const Index& b) {
  int64_t offset = a.offset();
  std::vector<Term> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  terms.insert(terms.end(), a.terms().begin(), a.terms().end());
  add_scaled(offset, terms, b, 1);
  return {offset, std::move(terms)};
}

Index operator-(const Index& a, const Index& b) { return a + b * -1; }

Index operator-(const Index& a) { return a * -1; }

Index operator*(const Index& a, int64_t factor) {
  int64_t offset = 0;
  std::vector<Term> terms;
  terms.reserve(a.terms().size());
  add_scaled(offset, terms, a, factor);
  return {offset, std::move(terms)};
}

Index operator/(const Index& a, int64_t divisor) {
  ensure(divisor > 0, "an index is divided by a number that is not positive");
  if (divisor == 1) return a;
  const auto [whole, rest, exact] = split(a, divisor);
  if (exact) return whole;
  if (const int64_t factor = exact_factor(rest, divisor); factor > 1) {
    return whole + split(rest, factor).whole / (divisor / factor);
  }
  if (const Compound* inner = sole_compound(rest, Kind::quotient)) {
    return whole + (inner->operand + rest.offset() * inner->divisor) / (inner->divisor * divisor);
  }
  const Compound* inner = sole_compound(rest, Kind::remainder);
  if (inner != nullptr && rest.offset() == 0 && inner->divisor % divisor == 0) {
    return whole + (inner->operand / divisor) % (inner->divisor / divisor);
  }
  const Range range = rest.range();
  const Range quotients{floor_div(range.min, divisor), floor_div(range.max, divisor)};
  return whole + make_compound(Kind::quotient, rest, divisor, nullptr, quotients);
}

Index operator%(const Index& a, int64_t divisor) {
  ensure(divisor > 0, "an index is divided by a number that is not positive");
  const auto [whole, rest, exact] = split(a, divisor);
  if (exact) return rest;
  if (const int64_t factor = exact_factor(rest, divisor); factor > 1) {
    const Split parts = split(rest, factor);
    return parts.whole % (divisor / factor) * factor + parts.rest;
  }
  const Compound* inner = sole_compound(rest, Kind::remainder);
  if (inner != nullptr && inner->divisor % divisor == 0) return (inner->operand + rest.offset()) % divisor;
  return make_compound(Kind::remainder, rest, divisor, nullptr, {0, divisor - 1});
}

Index operator*(const Index& a, const Extent& factor) {
  if (!factor.varies()) return a * factor.most();
  Index total = factor * a.offset();
  for (const auto& [coefficient, var, compound] : a.terms()) {
    if (!compound && var.is_size()) {
      total = total + var.count() * factor * coefficient;
      continue;
    }
    const bool is_product = compound && compound->kind == Kind::product;
    const Index operand = is_product ? compound->operand : Index(0, {{1, var, compound}});
    const Extent whole = is_product ? compound->divisor * factor : factor, by = whole / whole.factor();
    ensure(by.most() >= 0, "an index is multiplied by a size that is negative");
    const int64_t least = std::max<int64_t>(by.least(), 0);  // A size is never negative, whatever its bounds allow.
    const auto [low, high] = operand.range();
    const Range range{std::min(low * least, low * by.most()), std::max(high * least, high * by.most())};
    total = total + make_compound(Kind::product, operand, by, nullptr, range) * (coefficient * whole.factor());
  }
  return total;
}

Index operator/(const Index& a, const Extent& divisor) {
  if (!divisor.varies()) return a / divisor.most();
  const auto [whole, rest, exact] = split_by_size(a, divisor);
  if (exact) return whole;
  const int64_t least = std::max<int64_t>(divisor.least(), 1);
  Compound loose{Kind::quotient, rest, divisor};
  loose.range = {std::min<int64_t>(floor_div(rest.range().min, least), 0),
                 std::max<int64_t>(rest.range().max / least, 0)};
  const Range range{loose.range.min, std::clamp<int64_t>(end_of(loose, true).most(), 0, loose.range.max)};
  return whole + make_compound(Kind::quotient, rest, divisor, nullptr, range);
}

Index operator%(const Index& a, const Extent& divisor) {
  if (!divisor.varies()) return a % divisor.most();
  const auto [whole, rest, exact] = split_by_size(a, divisor);
  return exact ? rest : make_compound(Kind::remainder, rest, divisor, nullptr, {0, divisor.capacity() - 1});
}

Index compound_of(Kind kind, const Index& operand, const Extent& divisor) {
  if (kind == Kind::product) return operand * divisor;
  if (divisor == 0) return 0;  // Of a size that has been fixed at 0.
  return kind == Kind::quotient ? operand / divisor : operand % divisor;
}

Index lookup(const Expr& value, const Extent& count) {
  if (!is_integer(value.type())) throw InputError("an index must be an integer");
  Expr wide = cast(DType::i64, value);
  if (wide->op == Op::constant && Index(wide->integer).within(count)) return wide->integer;
  if (wide->op == Op::index_value && wide->indices[0].within(count)) return wide->indices[0];
  if (count.varies()) wide = select(apply(Op::lt, {wide, index_value(count)}), wide, index_value(-1));
  const int64_t extent = count.most();
  // The range holds two values at least, so that simplification never drops the check.
  return make_compound(Kind::lookup, {}, extent, std::make_shared<Expr>(wide), {0, std::max<int64_t>(extent - 1, 1)});
}

std::vector<RangeTest> range_tests(const Index& index, const Extent& extent) {
  if (!extent.varies()) return {{index, extent}};
  std::vector<RangeTest> tests;
  for (const Index& side : {index, Index(extent - 1) - index}) {
    // The upper end is there only because a test has one.
    const int64_t end = std::max<int64_t>(side.range().max, extent.most()) + 1;
    if (!side.within(end) || side.has_lookup()) tests.push_back({side, end});
  }
  return tests;
}

Indices to_indices(const std::vector<Var>& vars) { return {vars.begin(), vars.end()}; }

Index flatten(const Indices& indices, const Shape& shape) {
  ensure(indices.size() == shape.size(), "the indices do not match the rank");
  int64_t offset = 0;
  std::vector<Term> terms;
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0; stride *= shape[i].capacity()) add_scaled(offset, terms, indices[i], stride);
  return {offset, std::move(terms)};
}

Index ordinal(const Indices& indices, const Shape& shape) {
  if (!varies(shape)) return flatten(indices, shape);
  Index position;
  for (size_t i = 0; i < shape.size(); ++i) position = position * shape[i] + indices[i];
  return position;
}

Indices unflatten(const Index& position, const Shape& shape) {
  Indices indices(shape.size());
  Extent stride = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    const Extent extent = shape[i] == 0 ? Extent(1) : shape[i];
    indices[i] = position / stride % extent;
    stride = stride * extent;
  }
  return indices;
}

Index map_index(const Index& index, const std::function<Index(const Var&)>& on_var,
                const std::function<Index(const Compound&)>& on_lookup) {
  if (index.is_constant()) return index;
  int64_t offset = index.offset();
  std::vector<Term> terms;
  terms.reserve(index.terms().size() + 2);
  const auto map_atom = [&](const Term& term) {
    if (!term.compound) return on_var(term.var);
    const Compound& compound = *term.compound;
    if (compound.kind == Kind::lookup) return on_lookup(compound);
    return compound_of(compound.kind, map_index(compound.operand, on_var, on_lookup), compound.divisor);
  };
  for (const Term& term : index.terms()) add_scaled(offset, terms, map_atom(term), term.coefficient);
  return {offset, std::move(terms)};
}

}  // namespace nt
