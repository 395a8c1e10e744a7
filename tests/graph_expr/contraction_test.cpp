#include "graph/expr/contraction.hpp"

#include <gtest/gtest.h>

namespace nt {
namespace {

using Vars = std::vector<Var>;

class Contractions : public ::testing::Test {
 protected:
  /// A convolution along y whose taps lie `dilation` apart, with a ReLU after it.
  std::optional<Contraction> convolution(int64_t stride, int64_t dilation) const {
    const Expr term = load(data, {n, Index(y) * stride + Index(t) * dilation, c}) * load(weights, {t, c, k});
    return find_contraction({n, y, k},
                            apply(Op::max, {reduce(Reducer::sum, {t, c}, term), real_constant(DType::f32, 0)}));
  }

  Var n = fresh_var(2), y = fresh_var(10), k = fresh_var(5), t = fresh_var(3), c = fresh_var(4);
  Tensor data{0, DType::f32, {2, 40, 4}}, weights{1, DType::f32, {3, 4, 5}};
};

TEST_F(Contractions, AConvolutionHasRowsColumnsDepthAndAWindow) {
  Contraction found = *convolution(2, 1);
  EXPECT_EQ(found.rows, Vars({n, y}));
  EXPECT_EQ(found.columns, Vars({k}));
  EXPECT_EQ(found.depth, Vars({c}));
  ASSERT_EQ(found.windows.size(), 1);
  EXPECT_EQ(std::tuple(found.windows[0].axis, found.windows[0].taps, found.windows[0].stride), std::tuple(y, t, 2));
  found.swap_operands();
  EXPECT_EQ(found.operands[0]->tensor, weights);
  EXPECT_EQ(found.rows, Vars({k}));
}

TEST_F(Contractions, TapsThatNeighboursDoNotShareAreDepth) {
  EXPECT_EQ(convolution(3, 1)->depth, Vars({t, c}));
  EXPECT_EQ(convolution(1, 2)->depth, Vars({t, c}));
}

TEST_F(Contractions, AnAxisOfBothFactorsIsABatch) {
  const Expr term = load(data, {n, y, c}) * load(data, {n, k, c});
  EXPECT_EQ(find_contraction({n, y, k}, reduce(Reducer::sum, {c}, term))->batch, Vars({n}));
}

TEST_F(Contractions, PoolingHasOneOperandAndAPositionIsNoContraction) {
  const Expr term = load(data, {n, Index(y) + t, c});
  const Contraction pooling = *find_contraction({n, y, c}, reduce(Reducer::max, {t}, term));
  EXPECT_FALSE(pooling.is_product());
  EXPECT_EQ(pooling.windows.size(), 1);
  EXPECT_FALSE(find_contraction({n, y, c}, reduce(Reducer::argmax, {t}, term)));
}

}  // namespace
}  // namespace nt
