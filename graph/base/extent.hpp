// The length of an axis: a fixed number, or a formula of the model's dimensions that only a run can evaluate.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace nt {

/// The divisor is positive in all four.
constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t floor_mod(int64_t a, int64_t b) { return a - floor_div(a, b) * b; }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return floor_div(a + b - 1, b); }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

/// A size that each run takes from its inputs, such as a batch or a sequence's length.
struct Dimension {
  std::string name;
  int slot = 0;  ///< Its place among the model's dimensions, and in the array of their values that kernels read.
  int64_t least = 0;
  int64_t most = 0;
  int64_t typical = 0;  ///< The value that schedules are chosen for.

  auto operator<=>(const Dimension&) const = default;
};

struct Polynomial;

/// Formulas are kept in a normal form, so `==` says whether two extents are written alike, and with that equal in every
/// run. Whatever depends on the value of a varying extent throws InputError: turning it into a number, or a comparison
/// that the dimensions' ranges do not decide. So an operator that was written for fixed sizes refuses a varying one.
class Extent {
 public:
  constexpr Extent() = default;
  template <std::integral Number>
  constexpr Extent(Number fixed) : fixed_(static_cast<int64_t>(fixed)) {}
  explicit Extent(const Dimension& dimension);
  explicit Extent(const Polynomial& formula) : formula_(&formula) {}

  bool varies() const { return formula_ != nullptr; }
  /// Null if the extent is fixed.
  const Polynomial* formula() const { return formula_; }
  operator int64_t() const { return varies() ? refuse() : fixed_; }

  Extent& operator+=(const Extent& more);

  /// Bounds on its values, which it need not reach.
  int64_t least() const;
  int64_t most() const;
  /// Its value when each dimension has its typical one.
  int64_t typical() const;
  /// The room that memory has for it. That is 2 at least if it varies, because an axis of 1 gets no loop.
  int64_t capacity() const { return varies() ? std::max<int64_t>(most(), 2) : fixed_; }
  /// The largest number that is known to divide it.
  int64_t factor() const;

  /// The same formula of other extents.
  Extent with(const std::function<Extent(const Dimension&)>& value) const;

 private:
  [[noreturn]] int64_t refuse() const;

  int64_t fixed_ = 0;
  const Polynomial* formula_ = nullptr;
};

/// What a formula multiplies and adds up.
struct Atom {
  enum class Kind : uint8_t { dimension, quotient, min, max };
  Kind kind = Kind::dimension;
  Dimension dimension;
  Extent left, right;  ///< The operands of the other kinds. A quotient is rounded down, and its divisor is fixed.
};

struct Monomial {
  int64_t coefficient = 0;
  std::vector<const Atom*> atoms;  ///< None for the constant term.
};

/// Equal formulas are one object, which lasts as long as the process.
struct Polynomial {
  std::vector<Monomial> terms;
  int64_t serial = 0;  ///< Positive, and unique in the process.
  int64_t least = 0, most = 0, typical = 0;
};

inline int64_t Extent::least() const { return varies() ? formula_->least : fixed_; }
inline int64_t Extent::most() const { return varies() ? formula_->most : fixed_; }
inline int64_t Extent::typical() const { return varies() ? formula_->typical : fixed_; }

Extent sum_of(const std::vector<Monomial>& terms);
Extent add_extents(const Extent& a, const Extent& b, int64_t times_b);
Extent multiply_extents(const Extent& a, const Extent& b);
/// Rounds down. The divisor is positive.
Extent divide_extent(const Extent& a, int64_t divisor);
/// a / b, if the formulas show that to leave no remainder.
std::optional<Extent> exact_quotient(const Extent& a, const Extent& b);
Extent smaller(const Extent& a, const Extent& b);
Extent larger(const Extent& a, const Extent& b);
/// Whether a ≤ b in every run.
bool surely_at_most(const Extent& a, const Extent& b);
/// Whether a ≤ b. It throws InputError if that differs from run to run.
bool is_at_most(const Extent& a, const Extent& b);

/// The dimensions that it depends on, by slot.
std::vector<Dimension> dimensions_in(const Extent& extent);
/// "64", "batch" or "past+sequence".
std::string to_string(const Extent& extent);

/// Two extents, or an extent and an integer. Plain operators would be ambiguous with those of integers.
template <typename A, typename B>
concept ExtentPair = (std::same_as<A, Extent> && (std::same_as<B, Extent> || std::integral<B>)) ||
                     (std::integral<A> && std::same_as<B, Extent>);

template <typename A, typename B>
  requires ExtentPair<A, B>
Extent operator+(const A& a, const B& b) {
  return add_extents(a, b, 1);
}

template <typename A, typename B>
  requires ExtentPair<A, B>
Extent operator-(const A& a, const B& b) {
  return add_extents(a, b, -1);
}

template <typename A, typename B>
  requires ExtentPair<A, B>
Extent operator*(const A& a, const B& b) {
  return multiply_extents(a, b);
}

/// Unlike that of integers, this division rounds down.
template <typename A, typename B>
  requires ExtentPair<A, B>
Extent operator/(const A& a, const B& b) {
  return divide_extent(a, b);
}

template <typename A, typename B>
  requires ExtentPair<A, B>
Extent operator%(const A& a, const B& b) {
  return a - a / b * b;
}

template <typename A, typename B>
  requires ExtentPair<A, B>
bool operator==(const A& a, const B& b) {
  return Extent(a).formula() == Extent(b).formula() && Extent(a).most() == Extent(b).most();
}

template <typename A, typename B>
  requires ExtentPair<A, B>
bool operator<=(const A& a, const B& b) {
  return is_at_most(a, b);
}

template <typename A, typename B>
  requires ExtentPair<A, B>
bool operator>=(const A& a, const B& b) {
  return is_at_most(b, a);
}

template <typename A, typename B>
  requires ExtentPair<A, B>
bool operator<(const A& a, const B& b) {
  return !is_at_most(b, a);
}

template <typename A, typename B>
  requires ExtentPair<A, B>
bool operator>(const A& a, const B& b) {
  return !is_at_most(a, b);
}

template <std::same_as<Extent> A>
Extent operator-(const A& a) {
  return 0 - a;
}

template <std::same_as<Extent> A>
Extent ceil_div(const A& a, int64_t divisor) {
  return (a + (divisor - 1)) / divisor;
}

}  // namespace nt

template <>
struct fmt::formatter<nt::Extent> : formatter<std::string> {
  auto format(const nt::Extent& extent, format_context& context) const {
    return formatter<std::string>::format(nt::to_string(extent), context);
  }
};
