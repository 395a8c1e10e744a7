#include "graph/base/extent.hpp"

#include <gtest/gtest.h>

#include <random>

#include "graph/expr/index.hpp"

namespace nt {
namespace {

TEST(Extents, AProductOfWindowsPositionsIsNeverNegative) {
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

TEST(Extents, ARemainderIsInsideAnAxisOnlyIfThatCannotBeEmpty) {
  const Extent length(Dimension{"length", 0, 0, 9, 4});
  EXPECT_TRUE((Index(fresh_var(3 * length)) % length).within(length));
  EXPECT_FALSE(((Index(fresh_var(3 * length + 2)) - 1) % length).within(length));
}

Extent random_formula(const std::vector<Extent>& dimensions, int depth, std::mt19937& random) {
  if (depth == 0) return dimensions[random() % dimensions.size()] - random() % 4;
  const Extent a = random_formula(dimensions, depth - 1, random), b = random_formula(dimensions, depth - 1, random);
  switch (random() % 6) {
    case 0: return a - b;
    case 1: return a / 2 + b;
    case 2: return smaller(a, b);
    case 3: return larger(a, b);
    default: return a * b;
  }
}

TEST(Extents, BoundsHoldEveryValue) {
  std::mt19937 random(0);
  const std::vector<Extent> dimensions{Extent(Dimension{"a", 0, 0, 5, 1}), Extent(Dimension{"b", 1, 2, 7, 2})};
  for (int trial = 0; trial < 300; ++trial) {
    const Extent formula = random_formula(dimensions, 1 + trial % 3, random);
    for (int point = 0; point < 36; ++point) {
      const int64_t value =
          formula.with([&](const Dimension& each) { return each.least + (each.slot == 0 ? point / 6 : point % 6); });
      ASSERT_TRUE(formula.least() <= value && value <= formula.most()) << to_string(formula) << " gives " << value;
    }
  }
}

}  // namespace
}  // namespace nt
