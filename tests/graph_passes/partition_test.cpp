#include "graph/passes/partition.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

#include "graph/expr/rewrite.hpp"
#include "graph/ops/convolution.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/normalization.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/scalar.hpp"
#include "models/models.hpp"

namespace nt {
namespace {

Tensor ones(Graph& graph, const Shape& shape) {
  return graph.constant(Array::of_reals(DType::f32, shape, std::vector<double>(element_count(shape), 1)));
}

Tensor pointwise(Graph& graph, const Tensor& x, int64_t channels) {
  const Tensor product = ops::conv(graph, x, ones(graph, {channels, x.shape[1], 1, 1}), ops::Window::of({1, 1}));
  return ops::add_channel_bias(graph, product, ones(graph, {channels}));
}

/// The one task of a biased convolution followed by `finish`.
WeightedTask convolution_with(const std::function<Tensor(Graph&, const Tensor&)>& finish) {
  Graph graph;
  graph.output("y", finish(graph, pointwise(graph, graph.input("x", DType::f32, {1, 4, 5, 5}), 6)));
  const Partition parts = partition(graph);
  EXPECT_EQ(parts.calls.size(), 1);
  return parts.tasks[0];
}

int64_t runs_named(const Partition& parts, const std::string& word) {
  int64_t runs = 0;
  for (const WeightedTask& entry : parts.tasks)
    runs += entry.task.name.find(word) != std::string::npos ? entry.weight : 0;
  return runs;
}

TEST(Partition, ResNet50sConvolutionsShareFewTasksWhoseWeightsCountTheKernels) {
  const Partition parts = partition(build_builtin("resnet-50", {}));
  EXPECT_LT(parts.tasks.size(), 35);
  EXPECT_EQ(runs_named(parts, "conv2d"), 53);
  EXPECT_EQ(runs_named(parts, ""), parts.calls.size());
  EXPECT_EQ(runs_named(parts, "copy"), 0);
}

TEST(Partition, BertHasOneKernelForEachAttentionAndNoneForAReshape) {
  const Partition parts = partition(build_builtin("bert-base", {}));
  EXPECT_LT(parts.tasks.size(), 25);
  EXPECT_EQ(runs_named(parts, "+softmax+matmul"), 12);
  EXPECT_EQ(runs_named(parts, "copy"), 0);
}

TEST(Partition, BatchNormLeavesTheSameTaskAsABias) {
  const WeightedTask normalised = convolution_with([](Graph& graph, const Tensor& x) {
    return ops::batch_norm(graph, x, ones(graph, {6}), ones(graph, {6}), {ones(graph, {6}), ones(graph, {6})}, 1e-5);
  });
  EXPECT_EQ(normalised.key, convolution_with([](Graph&, const Tensor& x) { return x; }).key);
}

TEST(Partition, AScaleIsNotFoldedWhereThatWouldComputeTheProductTwice) {
  const WeightedTask swish = convolution_with([](Graph& graph, const Tensor& x) {
    return ops::map(graph, "hard_swish", x, [](const Expr& v) { return v * ops::hard_sigmoid(v, 1.0 / 6, 0.5); });
  });
  EXPECT_EQ(find_all(swish.task.stages[0].body, Op::reduce).size(), 1);
}

using Step = std::pair<Op, std::vector<double>>;

/// The task's result for (0.25, 1) × ((1, 4), (2, -3)), which is (2.25, -2), followed by operations with constants.
std::vector<double> product_with(const std::vector<Step>& steps) {
  Graph graph;
  const Tensor x = graph.input("x", DType::f32, {1, 2});
  Tensor y = ops::matmul(graph, x, graph.constant(Array::of_reals(DType::f32, {2, 2}, {1, 4, 2, -3})));
  for (const auto& [op, values] : steps) {
    y = ops::binary(graph, op, y, graph.constant(Array::of_reals(DType::f32, {std::ssize(values)}, values)));
  }
  graph.output("y", y);
  const Partition parts = partition(graph);
  std::vector<Array> inputs;
  for (const int id : parts.calls.at(0).inputs) {
    inputs.push_back(id == x.id ? Array::of_reals(DType::f32, x.shape, {0.25, 1})
                                : parts.graph.value(parts.graph.tensor(id)));
  }
  return interpret(parts.tasks.at(0).task, inputs).reals();
}

TEST(Partition, ExtremeScalesAndOffsetsAreAppliedAsWritten) {
  const double infinity = std::numeric_limits<double>::infinity();
  EXPECT_EQ(product_with({{Op::mul, {infinity}}}), (std::vector{infinity, -infinity}));
  EXPECT_EQ(product_with({{Op::div, {2, 0}}}), (std::vector{1.125, -infinity}));
  EXPECT_EQ(product_with({{Op::mul, {0, 0x1p126}}}), (std::vector{0.0, -0x1p127}));
  EXPECT_EQ(product_with({{Op::add, {0x1p60}}, {Op::sub, {0x1p60}}}), (std::vector{0.0, 0.0}));
}

TEST(Partition, GeluIsOneTaskInAnySpellingAndNearMissesAreNot) {
  const auto spelled = [](double root) {
    return convolution_with([=](Graph& graph, const Tensor& x) {
      const Tensor scaled = ops::map(graph, "div", x, [=](const Expr& v) { return v / constant_like(v, root); });
      const Tensor curve = ops::map(graph, "erf", scaled, [](const Expr& v) { return apply(Op::erf, {v}); });
      const Tensor gate = ops::map(graph, "add", curve, [](const Expr& v) { return v + constant_like(v, 1); });
      const Tensor twice = ops::binary(graph, Op::mul, x, gate);
      return ops::map(graph, "mul", twice, [](const Expr& v) { return v * constant_like(v, 0.5); });
    });
  };
  const WeightedTask gelu =
      convolution_with([](Graph& graph, const Tensor& x) { return ops::map(graph, "gelu", x, ops::gelu); });
  EXPECT_EQ(serialize(spelled(1.41421356).task), serialize(gelu.task));
  EXPECT_EQ(spelled(1.41421356).task.name, gelu.task.name);
  EXPECT_NE(serialize(spelled(1.414).task), serialize(gelu.task));
}

TEST(Partition, ASpelledOutLayerNormIsOneKernel) {
  Graph graph;
  const Tensor x = graph.input("x", DType::f32, {3, 8});
  const Tensor centred = ops::binary(graph, Op::sub, x, ops::mean(graph, x, {1}, true));
  const Tensor variance = ops::mean(graph, ops::map(graph, "pow", centred, ops::square), {1}, true);
  const Tensor deviation = ops::map(graph, "sqrt", variance, [](const Expr& v) { return apply(Op::sqrt, {v}); });
  graph.output("y", ops::binary(graph, Op::div, centred, deviation));
  const Partition parts = partition(graph);
  ASSERT_EQ(parts.calls.size(), 1);
  EXPECT_EQ(parts.tasks[0].task.name, "layer_norm 3x8");
}

TEST(Partition, IntermediatesAreChannelsLastAndPortsKeepTheirLayout) {
  Graph graph;
  graph.output("y", pointwise(graph, pointwise(graph, graph.input("x", DType::f32, {1, 3, 5, 7}), 16), 2));
  const Partition parts = partition(graph);
  ASSERT_EQ(parts.tasks.size(), 2);
  EXPECT_EQ(parts.tasks[0].task.inputs[0].tensor.shape, (Shape{1, 3, 5, 7}));
  EXPECT_EQ(parts.tasks[0].task.output().shape, (Shape{1, 5, 7, 16}));
  EXPECT_EQ(parts.tasks[1].task.output().shape, (Shape{1, 2, 5, 7}));
}

TEST(Partition, OnlyLargeIntermediatesAreChained) {
  const auto kernels = [](int64_t side) {
    Graph graph;
    const Tensor wide = pointwise(graph, graph.input("x", DType::f32, {1, 8, side, side}), 64);
    const Tensor filtered = ops::conv(graph, wide, ones(graph, {64, 1, 3, 3}), ops::Window::of({3, 3}), 64);
    graph.output("y", ops::transpose(graph, pointwise(graph, filtered, 8), {0, 2, 3, 1}));
    return partition(graph).calls.size();
  };
  EXPECT_EQ(kernels(64), 1);
  EXPECT_EQ(kernels(8), 3);
}

TEST(Partition, EveryOutputIsWrittenByACallOfItsOwn) {
  Graph graph;
  const Tensor x = graph.input("x", DType::f32, {4});
  const Tensor y = ops::map(graph, "relu", x, ops::relu);
  for (const Tensor& tensor : {x, y, y, ones(graph, {3})})
    graph.output("out" + std::to_string(graph.outputs().size()), tensor);
  const Partition parts = partition(graph);
  EXPECT_EQ(parts.calls.size(), 4);
  for (const Port& port : parts.graph.outputs())
    EXPECT_EQ(std::ranges::count(parts.calls, port.tensor.id, &Call::output), 1);
}

}  // namespace
}  // namespace nt
