// Indices: linear forms over variables of known range, with floor division, remainder and values read from data.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "graph/base/shape.hpp"

namespace nt {

class Expr;

/// A variable that ranges over [0, count()). Ids are unique in the process and grow in order of creation.
///
/// A *size variable* does not range: it stands for the value of count() in a run. `Index(Extent)` makes those.
struct Var {
  int64_t id = 0;
  int64_t extent = 0;                   ///< Its values are below this in every run.
  const Polynomial* formula = nullptr;  ///< Of its count, if that varies.

  Extent count() const { return formula != nullptr ? Extent(*formula) : Extent(extent); }
  int64_t typical() const { return count().typical(); }
  bool varies() const { return formula != nullptr; }
  bool is_size() const { return id < 0; }
  bool operator==(const Var&) const = default;
};

Var fresh_var(const Extent& count);
std::vector<Var> fresh_vars(const Shape& extents);
Shape extents_of(const std::vector<Var>& vars);

/// Both ends are included.
struct Range {
  int64_t min = 0;
  int64_t max = 0;
};

struct Compound;

/// coefficient × var, or coefficient × compound if there is one.
struct Term {
  int64_t coefficient = 0;
  Var var;
  std::shared_ptr<const Compound> compound;
};

/// Always in a normal form, so equal forms compare equal. A variable of extent 1 is the constant 0.
class Index {
 public:
  Index(int64_t constant = 0) : offset_(constant) {}
  Index(const Var& var);
  Index(const Extent& size);
  Index(int64_t offset, std::vector<Term> terms);

  int64_t offset() const { return offset_; }
  const std::vector<Term>& terms() const { return terms_; }
  bool is_constant() const { return terms_.empty(); }
  /// The variable, if the index is exactly one.
  std::optional<Var> as_var() const;
  /// Contains every value that the index takes.
  Range range() const;
  /// Whether it has a size variable, or a variable whose count varies.
  bool varies() const;
  /// Bounds on its values in one run.
  Extent lowest() const;
  Extent highest() const;
  /// Whether it provably lies in [0, extent).
  bool within(const Extent& extent) const;
  bool uses(const Var& var) const;
  /// The step of the index for one step of `var`; nothing if `var` is inside a compound.
  std::optional<int64_t> stride(const Var& var) const;
  bool has_lookup() const;
  uint64_t hash() const;
  bool operator==(const Index& other) const;

 private:
  int64_t offset_ = 0;
  std::vector<Term> terms_;
};

using Indices = std::vector<Index>;

struct Compound {
  enum class Kind : uint8_t { quotient, remainder, lookup, product };
  Kind kind;
  Index operand;  ///< Of any kind but a lookup.
  /// For a lookup, the fixed extent that the value must stay below. For a product, the factor, which varies.
  Extent divisor;
  std::shared_ptr<const Expr> value;  ///< Of a lookup: an int64.
  Range range;
  uint64_t hash;
};

Index operator+(const Index& a, const Index& b);
Index operator-(const Index& a, const Index& b);
Index operator-(const Index& a);
Index operator*(const Index& a, int64_t factor);
/// Floor division and its remainder, by a positive constant.
Index operator/(const Index& a, int64_t divisor);
Index operator%(const Index& a, int64_t divisor);
/// The same with a size that may vary. In a run where it is 0, a division's result does not matter.
Index operator*(const Index& a, const Extent& factor);
Index operator/(const Index& a, const Extent& divisor);
Index operator%(const Index& a, const Extent& divisor);
/// A compound other than a lookup, with this operand and divisor.
Index compound_of(Compound::Kind kind, const Index& operand, const Extent& divisor);

/// An index computed from data. A value outside [0, extent) is an error at run time, wherever it is evaluated:
/// `select` does not shield it.
Index lookup(const Expr& value, const Extent& extent);

/// Holds where 0 <= index < extent.
struct RangeTest {
  Index index;
  int64_t extent = 0;
};

/// Tests against fixed numbers that together say whether the index lies in [0, extent).
std::vector<RangeTest> range_tests(const Index& index, const Extent& extent);

Indices to_indices(const std::vector<Var>& vars);
/// The position of `indices` in the memory of a tensor of this shape.
Index flatten(const Indices& indices, const Shape& shape);
/// The number of elements that come before `indices` in row-major order, and its inverse. This differs from the
/// position in memory only if an axis after the first varies.
Index ordinal(const Indices& indices, const Shape& shape);
Indices unflatten(const Index& position, const Shape& shape);

/// Rebuilds an index with each variable, and each lookup, replaced.
Index map_index(const Index& index, const std::function<Index(const Var&)>& on_var,
                const std::function<Index(const Compound&)>& on_lookup);

}  // namespace nt
