#include <gtest/gtest.h>

#include <algorithm>

#include "graph/ops/elementwise.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/normalization.hpp"
#include "graph/ops/scalar.hpp"
#include "graph/passes/partition.hpp"

namespace nt {
namespace {

/// Two outputs that each read a function of the input that they compute for themselves.
Partition two_readers(double first_scale, double second_scale) {
  Graph graph;
  const Tensor x = graph.input("x", DType::f32, {8, 8});
  for (const double scale : {first_scale, second_scale}) {
    const Tensor scaled =
        ops::map(graph, "tanh", x, [&](const Expr& v) { return ops::unary(Op::tanh, v) * constant_like(v, scale); });
    graph.output("y" + std::to_string(graph.outputs().size()), ops::matmul(graph, scaled, scaled));
  }
  return partition(graph);
}

TEST(MergeEqualStages, AValueThatTwoReadersComputeIsComputedOnce) {
  EXPECT_EQ(two_readers(2, 2).calls.size(), 3);
  EXPECT_EQ(two_readers(2, 3).calls.size(), 4);
}

TEST(MergeEqualStages, AStageLosesAVaryingAxisThatItOnlyRepeatsItselfAlong) {
  Graph graph;
  const Extent length(graph.dimensions.emplace_back(SizeRange{{"length", 0, 1, 9, 9}}).dimension);
  const Tensor keys = graph.input("keys", DType::f32, {length});
  const Tensor mask = ops::map(graph, "exp", ops::expand(graph, keys, {length, length}),
                               [](const Expr& v) { return ops::unary(Op::exp, v); });
  graph.output("y", ops::matmul(graph, mask, mask));
  const Partition parts = partition(graph);
  ASSERT_EQ(parts.calls.size(), 2);
  EXPECT_EQ(size_of(parts.tasks[0].task.output().shape), length);
}

/// One layer of a decoder, with two query heads for each head of the cache.
Partition attention_over_cache() {
  Graph graph;
  const Extent past(graph.dimensions.emplace_back(SizeRange{{"past", 0, 0, 500, 500}}).dimension);
  const Extent length(graph.dimensions.emplace_back(SizeRange{{"length", 1, 1, 60, 60}}).dimension);
  std::vector<Tensor> shared;
  for (const std::string name : {"key", "value"}) {
    graph.states.push_back({graph.inputs().size(), graph.outputs().size()});
    const Tensor old = graph.input("past_" + name, DType::f32, {1, 2, past, 16});
    const Tensor all = ops::concat(graph, {old, graph.input(name, DType::f32, {1, 2, length, 16})}, 2);
    graph.output("present_" + name, all);
    const Tensor twice = ops::expand(graph, ops::unsqueeze(graph, all, {2}), {1, 2, 2, past + length, 16});
    shared.push_back(ops::reshape(graph, twice, {1, 4, -1, 16}));
  }
  const Tensor query = graph.input("query", DType::f32, {1, 4, length, 16});
  const Tensor scores = ops::matmul(graph, query, ops::transpose(graph, shared[0], {0, 1, 3, 2}));
  graph.output("y", ops::matmul(graph, ops::softmax(graph, scores, {3}), shared[1]));
  return partition(graph);
}

TEST(GrowStateInPlace, AStepWritesOnlyTheNewRowsAndAttentionIsOneKernel) {
  const Partition parts = attention_over_cache();
  ASSERT_EQ(parts.calls.size(), 3);
  for (const int call : {0, 1}) {
    const Task& append = parts.kernels[parts.calls[call].kernel].task;
    EXPECT_TRUE(append.placement.has_value());
    EXPECT_EQ(to_string(append.output().shape), "1x2x(length)x16");
    const std::optional<Tensor>& cache = parts.graph.states[call].cache;
    ASSERT_TRUE(cache.has_value());
    EXPECT_EQ(std::ranges::count(parts.calls[2].inputs, cache->id), 1);
  }
}

}  // namespace
}  // namespace nt
