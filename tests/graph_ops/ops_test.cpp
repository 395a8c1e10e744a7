// What the passes rely on, and the edges that comparisons with other runtimes do not reach.
#include <gtest/gtest.h>

#include <cmath>

#include "graph/expr/rewrite.hpp"
#include "graph/ops/convolution.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/normalization.hpp"
#include "graph/ops/pooling.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"

namespace nt::ops {
namespace {

using Reals = std::vector<double>;

class Ops : public ::testing::Test {
 protected:
  Tensor input(const Shape& shape) { return graph.input("x" + std::to_string(graph.size()), DType::f32, shape); }
  Tensor reals(const Reals& values, DType type = DType::f32) {
    return graph.constant(Array::of_reals(type, {std::ssize(values)}, values));
  }
  const Expr& body(const Tensor& x) { return graph.stage(x.id)->body; }
  Reals values(const Tensor& x) { return graph.value(x).reals(); }

  Graph graph;
};

TEST_F(Ops, ContractionsAreOneSumOfAProductOfLoads) {
  Window window = Window::of({3, 5}, 2);
  window.pad_same({1, 8, 9, 9}, false);
  const Tensor convolved = conv(graph, input({1, 8, 9, 9}), input({6, 4, 3, 5}), window, 2);
  EXPECT_EQ(extents_of(body(convolved)->axes), (Shape{3, 5, 4}));
  for (const Tensor& result : {convolved, matmul(graph, input({2, 3, 4}), input({4, 5}))}) {
    ASSERT_EQ(body(result)->op, Op::reduce);
    const Expr& product = body(result)->args[0];
    ASSERT_EQ(product->op, Op::mul);
    EXPECT_TRUE(product->args[0]->op == Op::load && product->args[1]->op == Op::load);
  }
}

TEST_F(Ops, MainOperationsDescribeThemselves) {
  const Tensor x = input({1, 4, 8, 8});
  EXPECT_EQ(graph.label(conv(graph, x, input({6, 4, 3, 3}), Window::of({3, 3}, 2)).id), "conv2d 3x3/2 1x4x8x8 -> 6");
  EXPECT_EQ(graph.label(conv(graph, x, input({4, 1, 3, 3}), Window::of({3, 3}), 4).id), "depthwise 3x3 1x4x8x8");
  EXPECT_EQ(graph.label(max_pool(graph, x, Window::of({2, 2}, 2)).id), "max_pool 2x2/2 1x4x8x8");
  EXPECT_EQ(graph.label(softmax(graph, x, {-1}).id), "softmax 1x4x8x8");
}

TEST_F(Ops, ViewsAndRegularGathersAreOneUnlabelledLoad) {
  const Tensor x = input({4, 6});
  for (const Tensor& result :
       {reshape(graph, x, {3, -1}), transpose(graph, x, {1, 0}), slice(graph, x, {{1, 5, 0, -2}}),
        pad(graph, x, {1, 0}, {0, 2}, PadMode::constant, real_constant(DType::f32, 7)),
        gather(graph, x, integer_table(graph, {4}, {1, 1, 3, 3}), 0)}) {
    EXPECT_EQ(body(result)->op, Op::load);
    EXPECT_FALSE(has_lookup(body(result)));
    EXPECT_EQ(graph.label(result.id), "");
  }
}

TEST_F(Ops, ManyPartsConcatenateInOrder) {
  std::vector<Tensor> parts;
  Reals expected;
  for (int i = 0; i < 1100; ++i) parts.push_back(reals({expected.emplace_back(i)}));
  EXPECT_EQ(values(concat(graph, parts, 0)), expected);
}

TEST_F(Ops, TopKRanksNanAsLargestByEitherMethod) {
  for (const int64_t length : {6, 600}) {
    Reals row(length, std::nan(""));
    row[1] = row[4] = infinity;
    row[3] = -infinity;
    EXPECT_EQ(values(top_k(graph, reals(row), 0, 5, false).positions), (Reals{3, 1, 4, 0, 2})) << length;
    row.assign(length, -infinity);
    row[2] = row[5] = std::nan("");
    row[4] = 1;
    EXPECT_EQ(values(top_k(graph, reals(row), 0, 5, true).positions), (Reals{2, 5, 4, 0, 1})) << length;
  }
}

TEST_F(Ops, IntegerPowersAreExact) {
  const Tensor powers =
      map(graph, "", reals({3, -1, 0, 0, 2, -1}, DType::i64), reals({39, 101, 64, 0, -1, -2}, DType::i64), power);
  EXPECT_EQ(graph.value(powers).integers(), (std::vector<int64_t>{4052555153018976267, -1, 0, 1, 0, 1}));
}

TEST_F(Ops, InfinitiesPassThroughExponentialForms) {
  EXPECT_EQ(values(softmax(graph, reals({-infinity, 1e30}), {0})), (Reals{0, 1}));
  EXPECT_EQ(values(log_sum_exp(graph, reals({-infinity, -infinity}), {0}, true)), Reals{-infinity});
  EXPECT_EQ(values(map(graph, "", reals({-infinity, 1000, infinity}), softplus)), (Reals{0, 1000, infinity}));
}

TEST_F(Ops, MismatchedOperandsAreRefused) {
  EXPECT_THROW(conv(graph, input({1, 3, 8, 8}), input({4, 2, 3, 3}), Window::of({3, 3})), InputError);
  EXPECT_THROW(conv(graph, input({1, 3, 2, 2}), input({4, 3, 3, 3}), Window::of({3, 3})), InputError);
  EXPECT_THROW(max_pool(graph, input({1, 3, 8, 8}), Window::of({2, 2}, 0)), InputError);
  EXPECT_THROW(matmul(graph, input({2, 3}), input({4, 5})), InputError);
  EXPECT_THROW(einsum(graph, "ab,bc->ad", {input({2, 3}), input({3, 5})}), InputError);
  EXPECT_THROW(reshape(graph, input({2, 3}), {4, -1}), InputError);
  EXPECT_THROW(transpose(graph, input({2, 3}), {0, 0}), InputError);
  EXPECT_THROW(concat(graph, {input({2, 3}), input({2, 4})}, 0), InputError);
}

}  // namespace
}  // namespace nt::ops
