// Formulas of sizes, and indices that hold them, against plain arithmetic at random points.
#include <gtest/gtest.h>

#include <random>

#include "graph/expr/rewrite.hpp"
#include "graph/expr/sizes.hpp"

namespace nt {
namespace {

/// A run's sizes, and random formulas with the values that they have in it.
class RandomRun {
 public:
  explicit RandomRun(int seed) : random_(seed) {
    for (int slot = 0; slot < 3; ++slot) {
      const int64_t least = below(3) * below(3), most = least + 1 + below(20);
      dimensions_.push_back({std::string(1, static_cast<char>('a' + slot)), slot, least, most, most});
      values_.push_back(below(3) == 0 ? least : below(2) == 0 ? most : least + below(most - least + 1));
    }
  }

  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  Resizer resizer() const {
    return Resizer([this](const Dimension& dimension) { return values_[dimension.slot]; });
  }

  std::pair<Extent, int64_t> formula(int depth) {
    if (const int64_t slot = below(3); depth == 0) return {Extent(dimensions_[slot]), values_[slot]};
    const auto [a, x] = formula(depth - 1);
    const auto [b, y] = formula(static_cast<int>(below(depth)));
    const int64_t number = 1 + below(6);
    switch (below(9)) {
      case 0: return {a / number, floor_div(x, number)};
      case 1: return {a % number, floor_mod(x, number)};
      case 2: return {a * number - 3, x * number - 3};
      case 3: return {smaller(a, b), std::min(x, y)};
      case 4: return {larger(a, b), std::max(x, y)};
      case 5: return {smaller(a, number), std::min(x, number)};
      case 6: return {a * b, x * y};
      case 7: return {a - b, x - y};
      default: return {a + b, x + y};
    }
  }

  /// A formula that is never negative, and is positive in this run.
  std::pair<Extent, int64_t> count() {
    const auto [extent, value] = formula(static_cast<int>(below(2)));
    return value > 0 ? std::pair(larger(extent, 0), value) : std::pair(larger(extent, 1), int64_t{1});
  }

  std::pair<Index, int64_t> index(int depth, const std::vector<Var>& vars, const std::vector<int64_t>& point) {
    if (const int64_t v = below(3); depth == 0) return {vars[v], point[v]};
    const auto [a, x] = index(depth - 1, vars, point);
    const auto [b, y] = index(static_cast<int>(below(depth)), vars, point);
    const Extent own = vars[below(3)].count();
    const auto [size, n] = below(2) == 0 ? count() : std::pair(own, int64_t{resizer()(own)});
    switch (below(7)) {
      case 0: return {a / size, floor_div(x, n)};
      case 1: return {a % size, floor_mod(x, n)};
      case 2: return {a / 3, floor_div(x, 3)};
      case 3: return {a % 4 - b, floor_mod(x, 4) - y};
      case 4: return {Index(size) - a - 1, n - x - 1};
      default: return {a * size + b, x * n + y};
    }
  }

 private:
  std::mt19937 random_;
  std::vector<Dimension> dimensions_;
  std::vector<int64_t> values_;
};

TEST(Extent, AFormulaKeepsItsValueAndItsBoundsHoldThat) {
  for (int seed = 0; seed < 5000; ++seed) {
    RandomRun run(seed);
    const auto [a, x] = run.formula(1 + seed % 3);
    const auto [b, y] = run.formula(seed % 3);
    ASSERT_EQ(run.resizer()(a), x) << to_string(a);
    ASSERT_TRUE(a.least() <= x && x <= a.most()) << to_string(a);
    ASSERT_TRUE(x <= y || !surely_at_most(a, b)) << to_string(a) << " and " << to_string(b);
    ASSERT_EQ(run.resizer()(exact_quotient(a, b).value_or(0) * b), exact_quotient(a, b) ? x : 0) << seed;
  }
}

TEST(Extent, AProductOfSizesIsKnownNotToBeNegative) {
  const Extent h(Dimension{"h", 0, 3, 64, 64}), w(Dimension{"w", 1, 3, 100, 100});
  EXPECT_EQ(((h - 2) * (w - 2)).least(), 1);
  EXPECT_EQ(((h - 2) * (w - 2)).most(), 62 * 98);
  EXPECT_EQ(((h - 2) * (h - 2) * (w - 3)).least(), 0);
  EXPECT_EQ(((h / 2 - 1) * (w - smaller(w, 8))).least(), 0);
}

TEST(Extent, AProductOfWindowsPositionsIsNeverNegative) {
  const Extent batch(Dimension{"batch", 0, 0, 4, 1});
  const Extent height(Dimension{"height", 1, 3, 20, 9}), width(Dimension{"width", 2, 3, 30, 9});
  for (const auto& [size, least, most] : {std::tuple((height - 2) * (width - 2), 1, 18 * 28),
                                          {(height - 2) * (height - 2), 1, 18 * 18},
                                          {batch * ((height - 1) / 2) * (width - 2), 0, 4 * 9 * 28}}) {
    EXPECT_EQ(size.least(), least) << to_string(size);
    EXPECT_EQ(size.most(), most) << to_string(size);
  }
  EXPECT_EQ((batch * (width - smaller(width, 5))).least(), 0);
}

TEST(Extent, ARemainderIsInsideAnAxisOnlyIfThatCannotBeEmpty) {
  const Extent length(Dimension{"length", 0, 0, 9, 4});
  EXPECT_TRUE((Index(fresh_var(3 * length)) % length).within(length));
  EXPECT_FALSE(((Index(fresh_var(3 * length + 2)) - 1) % length).within(length));
}

TEST(Extent, AnIndexWithSizesKeepsItsValueAndItsBoundsHoldThat) {
  for (int seed = 0; seed < 5000; ++seed) {
    RandomRun run(seed);
    std::vector<Var> vars;
    std::vector<int64_t> point;
    for (int v = 0; v < 3; ++v) {
      const auto [count, value] = run.count();
      vars.push_back(fresh_var(count));
      point.push_back(run.below(2) == 0 ? value - 1 : run.below(value));
    }
    const auto [index, value] = run.index(1 + seed % 3, vars, point);
    const Resizer resize = run.resizer();
    const Index at_point = substitute(index, bind_vars(vars, {point.begin(), point.end()}));
    ASSERT_EQ(resize(Indices{at_point})[0], Index(value)) << seed;
    ASSERT_EQ(substitute(resize(Indices{index})[0], bind_vars(resize(vars), {point.begin(), point.end()})),
              Index(value))
        << seed;
    ASSERT_TRUE(index.range().min <= value && value <= index.range().max) << seed;
    ASSERT_TRUE(resize(index.lowest()) <= value && value <= resize(index.highest())) << seed;
    const auto [extent, size] = run.count();
    const Expr inside = substitute(in_range(index, extent), bind_vars(vars, {point.begin(), point.end()}));
    ASSERT_EQ(resize(inside), integer_constant(DType::boolean, value >= 0 && value < size)) << seed;
  }
}

}  // namespace
}  // namespace nt
