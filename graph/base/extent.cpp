#include "graph/base/extent.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <set>

#include "graph/base/error.hpp"

namespace nt {
namespace {

using Terms = std::vector<Monomial>;

/// Sums of a few numbers up to this cannot overflow.
constexpr int64_t largest_size = int64_t{1} << 56;
/// A formula can double with each layer of a model, and the time to import it would double too.
constexpr int most_atoms = 200;

int64_t bounded_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product > largest_size || product < -largest_size) {
    throw InputError("a size that the model computes can be too large");
  }
  return product;
}

struct Span {
  int64_t least, most, typical;
};

Span span_of(const Atom& atom) {
  const Extent &a = atom.left, &b = atom.right;
  const auto each = [&](auto op) {
    return Span{op(a.least(), b.least()), op(a.most(), b.most()), op(a.typical(), b.typical())};
  };
  if (atom.kind == Atom::Kind::dimension) return {atom.dimension.least, atom.dimension.most, atom.dimension.typical};
  if (atom.kind == Atom::Kind::quotient) return each(floor_div);
  return atom.kind == Atom::Kind::min ? each(std::ranges::min) : each(std::ranges::max);
}

/// By interval arithmetic, which takes each use of a dimension to be independent of the others.
Span span_of(const Terms& terms) {
  Span total{0, 0, 0};
  for (const Monomial& term : terms) {
    Span product{term.coefficient, term.coefficient, term.coefficient};
    for (const Atom* atom : term.atoms) {
      const Span by = span_of(*atom);
      const auto [least, most] =
          std::minmax({bounded_product(product.least, by.least), bounded_product(product.least, by.most),
                       bounded_product(product.most, by.least), bounded_product(product.most, by.most)});
      product = {least, most, product.typical * by.typical};
    }
    total = {bounded_product(total.least + product.least, 1), bounded_product(total.most + product.most, 1),
             total.typical + product.typical};
  }
  return total;
}

Terms terms_of(const Extent& extent, int64_t times = 1) {
  Terms terms = extent.varies() ? extent.formula()->terms : Terms{{extent, {}}};
  for (Monomial& term : terms) term.coefficient = bounded_product(term.coefficient, times);
  return terms;
}

std::strong_ordering compare(const Extent& a, const Extent& b);

/// The order of the normal form. It depends on no address, so that every process writes a formula alike.
std::strong_ordering compare(const Atom* a, const Atom* b) {
  if (a == b) return std::strong_ordering::equal;
  if (a->kind != b->kind) return a->kind <=> b->kind;
  if (a->kind == Atom::Kind::dimension) {
    return std::tie(a->dimension.slot, a->dimension) <=> std::tie(b->dimension.slot, b->dimension);
  }
  const std::strong_ordering left = compare(a->left, b->left);
  return left != 0 ? left : compare(a->right, b->right);
}

/// The constant term comes last.
std::strong_ordering compare(const std::vector<const Atom*>& a, const std::vector<const Atom*>& b) {
  if (a.size() != b.size()) return b.size() <=> a.size();
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(),
                                                [](const Atom* x, const Atom* y) { return compare(x, y); });
}

std::strong_ordering compare(const Terms& a, const Terms& b) {
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(),
                                                [](const Monomial& x, const Monomial& y) {
                                                  const std::strong_ordering atoms = compare(x.atoms, y.atoms);
                                                  return atoms != 0 ? atoms : x.coefficient <=> y.coefficient;
                                                });
}

std::strong_ordering compare(const Extent& a, const Extent& b) { return compare(terms_of(a), terms_of(b)); }

Terms normalised(Terms terms) {
  for (Monomial& term : terms) std::ranges::sort(term.atoms, [](auto* a, auto* b) { return compare(a, b) < 0; });
  std::ranges::sort(terms, [](const Monomial& a, const Monomial& b) { return compare(a.atoms, b.atoms) < 0; });
  Terms merged;
  for (Monomial& term : terms) {
    if (merged.empty() || merged.back().atoms != term.atoms) {
      merged.push_back(std::move(term));
    } else {
      merged.back().coefficient = bounded_product(merged.back().coefficient + term.coefficient, 1);
    }
  }
  std::erase_if(merged, [](const Monomial& term) { return term.coefficient == 0; });
  return merged;
}

Terms joined_terms(Terms a, const Terms& b) {
  a.insert(a.end(), b.begin(), b.end());
  return normalised(std::move(a));
}

Terms scaled(Terms terms, int64_t times) {
  for (Monomial& term : terms) term.coefficient = bounded_product(term.coefficient, times);
  return terms;
}

int64_t lower_bound(const Terms& terms, int depth = 0);

/// A lower bound from the ends of one atom's range. A formula that is linear in the atom is least at one of them, and
/// one that has its square is no less than its Bernstein coefficients. Nothing for a higher power.
std::optional<int64_t> bound_at_ends(const Terms& terms, const Atom* atom, int depth) {
  int64_t degree = 0;
  for (const Monomial& term : terms) degree = std::max<int64_t>(degree, std::ranges::count(term.atoms, atom));
  if (degree > 2) return std::nullopt;
  const Span span = span_of(*atom);
  int64_t bound = INT64_MAX;
  for (int64_t upper_ends = 0; upper_ends <= degree; ++upper_ends) {
    const int64_t a = upper_ends > 0 ? span.most : span.least, b = upper_ends > 1 ? span.most : span.least;
    Terms rest = terms;
    for (Monomial& term : rest) {
      const size_t power = std::erase(term.atoms, atom);
      const int64_t value = power == 0 ? degree : degree == 1 ? a : power == 1 ? a + b : 2 * bounded_product(a, b);
      term.coefficient = bounded_product(term.coefficient, value);
    }
    bound = std::min(bound, ceil_div(lower_bound(normalised(std::move(rest)), depth), degree));
  }
  return bound;
}

/// A lower bound that also sees through quotients and extremes, which a window's extent needs: 2 × (h / 2) ≤ h. It sees
/// through products that have been multiplied out too: (h - 2) × (w - 2) ≥ 0 if both factors are.
int64_t lower_bound(const Terms& terms, int depth) {
  constexpr int deepest = 6;
  const int64_t plain = span_of(terms).least;
  const auto has_other_sign = [&](const Monomial& term) {
    return !term.atoms.empty() && (term.coefficient < 0) != (terms[0].coefficient < 0);
  };
  if (depth < deepest && std::ranges::any_of(terms, has_other_sign) && terms[0].atoms.size() > 1) {
    int64_t best = plain;
    // Only the first two factors are tried, which keeps the search small.
    for (const Atom* atom : {terms[0].atoms[0], terms[0].atoms[1]}) {
      best = std::max(best, bound_at_ends(terms, atom, depth + 1).value_or(best));
    }
    return best;
  }
  const auto found = std::ranges::find_if(terms, [](const Monomial& term) {
    return term.atoms.size() == 1 && term.atoms[0]->kind != Atom::Kind::dimension;
  });
  if (found == terms.end() || terms.size() == 1 || depth == deepest) return plain;
  const Atom& atom = *found->atoms[0];
  const int64_t times = found->coefficient;
  Terms rest = terms;
  rest.erase(rest.begin() + (found - terms.begin()));
  if (atom.kind == Atom::Kind::quotient) {
    const int64_t divisor = atom.right;
    Terms numerator = terms_of(atom.left, times);
    if (times > 0) numerator.push_back({bounded_product(-times, divisor - 1), {}});
    return std::max(plain, ceil_div(lower_bound(joined_terms(scaled(rest, divisor), numerator), depth + 1), divisor));
  }
  const int64_t left = lower_bound(joined_terms(rest, terms_of(atom.left, times)), depth + 1);
  const int64_t right = lower_bound(joined_terms(rest, terms_of(atom.right, times)), depth + 1);
  return std::max(plain, (atom.kind == Atom::Kind::max) == (times > 0) ? std::max(left, right) : std::min(left, right));
}

/// Every atom and formula that the process has made.
struct Formulas {
  struct Before {
    bool operator()(const Atom& a, const Atom& b) const { return compare(&a, &b) < 0; }
    bool operator()(const Terms& a, const Terms& b) const { return compare(a, b) < 0; }
  };

  std::mutex mutex;
  std::set<Atom, Before> atoms;
  std::map<Terms, Polynomial, Before> polynomials;
};

Formulas& formulas() {
  static Formulas all;
  return all;
}

Extent extent_of(const Atom& atom) {
  const Atom* kept = nullptr;
  {
    const std::scoped_lock lock(formulas().mutex);
    kept = &*formulas().atoms.insert(atom).first;
  }
  return sum_of({{1, {kept}}});
}

/// Counts the atoms that it takes to write the extent out, until `room` is used up.
bool fits_in(const Extent& extent, int& room) {
  if (!extent.varies()) return true;
  for (const Monomial& term : extent.formula()->terms) {
    for (const Atom* atom : term.atoms) {
      if (--room < 0 || !fits_in(atom->left, room) || !fits_in(atom->right, room)) return false;
    }
  }
  return true;
}

/// The atom, if the term is just one of this kind.
const Atom* lone_atom(const Monomial& term, Atom::Kind kind) {
  return term.atoms.size() == 1 && term.atoms[0]->kind == kind ? term.atoms[0] : nullptr;
}

Extent extreme(Atom::Kind kind, const Extent& a, const Extent& b) {
  if (surely_at_most(a, b)) return kind == Atom::Kind::min ? a : b;
  if (surely_at_most(b, a)) return kind == Atom::Kind::min ? b : a;
  if (!a.varies()) return extreme(kind, b, a);
  // Two limits in a row are one: max(max(n, 0) - 2, 0) is max(n - 2, 0).
  const Monomial& first = a.formula()->terms[0];
  if (const Atom* inner = lone_atom(first, kind); inner && first.coefficient == 1 && !b.varies()) {
    const Extent offset = a - sum_of({first});
    const bool left_varies = inner->left.varies();
    const Extent &value = left_varies ? inner->left : inner->right, &limit = left_varies ? inner->right : inner->left;
    if (!offset.varies() && !limit.varies()) return extreme(kind, value + offset, extreme(kind, limit + offset, b));
  }
  if (int room = most_atoms; !fits_in(a, room) || !fits_in(b, room)) {
    throw InputError(
        "a size that the model computes depends on too many comparisons of sizes that vary\n"
        "  narrow the range that --dim or --shape gives, most of all at its low end");
  }
  return compare(a, b) < 0 ? extent_of({kind, {}, a, b}) : extent_of({kind, {}, b, a});
}

/// A sum in which two parts of one length meet again, as that length: min(n, 1) + max(n - 1, 0) is n.
Extent with_parts_joined(const Terms& terms) {
  for (const Monomial& first : terms) {
    for (const Monomial& second : terms) {
      const Atom *low = lone_atom(first, Atom::Kind::min), *high = lone_atom(second, Atom::Kind::max);
      if (!low || !high || first.coefficient != second.coefficient) continue;
      const Extent gap = low->left - low->right, other_gap = high->left - high->right;
      if (gap != other_gap && gap != -other_gap) continue;
      const Extent whole = low->left + (gap == other_gap ? high->right : high->left);
      return sum_of(joined_terms(terms, scaled({first, second}, -1))) + whole * first.coefficient;
    }
  }
  return sum_of(terms);
}

std::string spell(const Atom& atom, bool alone) {
  if (atom.kind == Atom::Kind::dimension) return atom.dimension.name;
  if (atom.kind != Atom::Kind::quotient) {
    return fmt::format("{}({},{})", atom.kind == Atom::Kind::min ? "min" : "max", atom.left, atom.right);
  }
  const bool is_sum = atom.left.formula()->terms.size() > 1;
  const std::string text = fmt::format(fmt::runtime(is_sum ? "({})/{}" : "{}/{}"), atom.left, atom.right);
  return alone ? text : "(" + text + ")";
}

std::string ranges_in(const Extent& extent) {
  std::vector<std::string> ranges;
  for (const Dimension& dimension : dimensions_in(extent)) {
    ranges.push_back(fmt::format("{} is {}..{}", dimension.name, dimension.least, dimension.most));
  }
  return fmt::format("{}", fmt::join(ranges, ", "));
}

}  // namespace

Extent::Extent(const Dimension& dimension) : Extent(extent_of({Atom::Kind::dimension, dimension})) {}

int64_t Extent::refuse() const {
  throw InputError(
      fmt::format("this needs a fixed size, but the size {} varies ({})\n  give it one value with --dim or "
                  "--shape",
                  *this, ranges_in(*this)));
}

Extent& Extent::operator+=(const Extent& more) { return *this = *this + more; }

int64_t Extent::factor() const {
  int64_t common = 0;
  for (const Monomial& term : terms_of(*this)) common = std::gcd(common, term.coefficient);
  return common;
}

Extent Extent::with(const std::function<Extent(const Dimension&)>& value) const {
  if (!varies()) return *this;
  Extent total;
  for (const Monomial& term : formula_->terms) {
    Extent product = term.coefficient;
    for (const Atom* atom : term.atoms) {
      const Extent left = atom->left.with(value), right = atom->right.with(value);
      product = product * (atom->kind == Atom::Kind::dimension  ? value(atom->dimension)
                           : atom->kind == Atom::Kind::quotient ? left / right
                                                                : extreme(atom->kind, left, right));
    }
    total = total + product;
  }
  return total;
}

Extent sum_of(const std::vector<Monomial>& terms) {
  Terms normal = normalised(terms);
  const std::scoped_lock lock(formulas().mutex);
  auto& known = formulas().polynomials;
  auto found = known.find(normal);
  if (found == known.end()) {
    Polynomial formula{normal, std::ssize(known) + 1, lower_bound(normal), -lower_bound(scaled(normal, -1)),
                       span_of(normal).typical};
    if (formula.least == formula.most) return formula.least;
    found = known.emplace(std::move(normal), std::move(formula)).first;
  }
  return Extent(found->second);
}

Extent add_extents(const Extent& a, const Extent& b, int64_t times_b) {
  if (!a.varies() && !b.varies()) return a.most() + b.most() * times_b;
  return with_parts_joined(joined_terms(terms_of(a), terms_of(b, times_b)));
}

Extent multiply_extents(const Extent& a, const Extent& b) {
  if (!a.varies() && !b.varies()) return bounded_product(a, b);
  Terms products;
  for (const Monomial& x : terms_of(a)) {
    for (Monomial y : terms_of(b, x.coefficient)) {
      y.atoms.insert(y.atoms.end(), x.atoms.begin(), x.atoms.end());
      products.push_back(std::move(y));
    }
  }
  return sum_of(products);
}

Extent divide_extent(const Extent& a, int64_t divisor) {
  ensure(divisor > 0, "an extent is divided by a number that is not positive");
  if (!a.varies()) return floor_div(a, divisor);
  Terms whole, parts;
  int64_t offset = 0;
  for (const Monomial& term : a.formula()->terms) {
    if (term.atoms.empty()) {
      offset = floor_mod(term.coefficient, divisor);
      whole.push_back({floor_div(term.coefficient, divisor), {}});
    } else if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, term.atoms});
    } else {
      parts.push_back(term);
    }
  }
  const Extent rest = sum_of(parts);
  if (!rest.varies()) return sum_of(whole) + (rest + offset) / divisor;
  if (const int64_t common = std::gcd(rest.factor(), divisor); common > 1) {
    return sum_of(whole) + (rest / common + offset / common) / (divisor / common);
  }
  const Atom& first = *parts[0].atoms[0];
  if (parts.size() == 1 && parts[0].coefficient == 1 && parts[0].atoms.size() == 1 &&
      first.kind == Atom::Kind::quotient) {
    return sum_of(whole) + (first.left + first.right * offset) / (first.right * divisor);
  }
  return sum_of(whole) + extent_of({Atom::Kind::quotient, {}, rest + offset, divisor});
}

std::optional<Extent> exact_quotient(const Extent& a, const Extent& b) {
  if (b == 0) return std::nullopt;
  // Long division. Each step takes away a multiple of b that cancels the leading term.
  const Monomial lead = terms_of(b)[0];
  Extent quotient;
  for (Extent rest = a; rest != 0; rest = a - quotient * b) {
    Monomial term = terms_of(rest)[0];
    if (term.coefficient % lead.coefficient != 0) return std::nullopt;
    term.coefficient /= lead.coefficient;
    for (const Atom* atom : lead.atoms) {
      const auto found = std::ranges::find(term.atoms, atom);
      if (found == term.atoms.end()) return std::nullopt;
      term.atoms.erase(found);
    }
    quotient = quotient + sum_of({term});
  }
  return quotient;
}

Extent smaller(const Extent& a, const Extent& b) { return extreme(Atom::Kind::min, a, b); }
Extent larger(const Extent& a, const Extent& b) { return extreme(Atom::Kind::max, a, b); }

bool surely_at_most(const Extent& a, const Extent& b) {
  if (a.most() <= b.least() || a == b) return true;
  return a.varies() && b.varies() && (b - a).least() >= 0;
}

bool is_at_most(const Extent& a, const Extent& b) {
  if (surely_at_most(a, b)) return true;
  if (a.least() > b.most() || surely_at_most(b + 1, a)) return false;
  throw InputError(
      fmt::format("this depends on whether {} is at most {}, which differs from run to run ({})\n"
                  "  narrow the range that --dim or --shape gives",
                  a, b, ranges_in(a - b)));
}

std::vector<Dimension> dimensions_in(const Extent& extent) {
  std::map<int, Dimension> found;
  extent.with([&](const Dimension& dimension) { return Extent(found[dimension.slot] = dimension); });
  std::vector<Dimension> dimensions;
  for (const auto& [slot, dimension] : found) dimensions.push_back(dimension);
  return dimensions;
}

std::string to_string(const Extent& extent) {
  if (!extent.varies()) return std::to_string(extent.most());
  std::string text;
  for (const auto& [coefficient, atoms] : extent.formula()->terms) {
    std::vector<std::string> factors;
    if (std::abs(coefficient) != 1 || atoms.empty()) factors.push_back(std::to_string(std::abs(coefficient)));
    for (const Atom* atom : atoms) factors.push_back(spell(*atom, atoms.size() == 1 && coefficient == 1));
    text += fmt::format("{}{}", coefficient < 0 ? "-" : text.empty() ? "" : "+", fmt::join(factors, "*"));
  }
  return text;
}

}  // namespace nt
