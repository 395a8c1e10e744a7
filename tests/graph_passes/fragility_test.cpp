// Which convolutions must be computed as they are written, because of what becomes of their results.
#include <gtest/gtest.h>

#include <map>

#include "graph/ops/convolution.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/normalization.hpp"
#include "graph/ops/pooling.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/passes/partition.hpp"
#include "models/models.hpp"

namespace nt::ops {
namespace {

using Sequel = std::function<Tensor(Graph&, const Tensor&)>;
using Sequels = std::map<std::string, Sequel>;

Tensor twos(Graph& graph, const Shape& shape) {
  return graph.constant(Array::of_reals(DType::f32, shape, std::vector<double>(element_count(shape), 2)));
}

Tensor convolved(Graph& graph, const Tensor& x, int64_t taps) {
  return conv(graph, x, twos(graph, {24, x.shape[1], taps, taps}), Window::of({taps, taps}));
}

/// With `apart`, the convolution's result is an output too, so that nothing is fused with it.
WeightedTask convolution_before(const Sequel& sequel, bool apart) {
  Graph graph;
  const Tensor sums = convolved(graph, graph.input("x", DType::f32, {1, 24, 10, 10}), 3);
  if (apart) graph.output("sums", sums);
  graph.output("y", sequel(graph, sums));
  for (const WeightedTask& entry : partition(graph).tasks) {
    if (entry.task.name.starts_with("conv2d 3x3")) return entry;
  }
  throw InternalError("no task holds the convolution");
}

Sequel each(const UnaryFunction& function) {
  return [=](Graph& graph, const Tensor& x) { return map(graph, "f", x, function); };
}

Sequel with_input(const BinaryFunction& function) {
  return [=](Graph& graph, const Tensor& x) {
    return map(graph, "f", x, graph.input("other", DType::f32, x.shape), function);
  };
}

Sequel then(const Sequel& first, const Sequel& second) {
  return [=](Graph& graph, const Tensor& x) { return second(graph, first(graph, x)); };
}

const Sequel take_root = each([](const Expr& v) { return unary(Op::sqrt, v + 1e-12); });
const Sequel take_floor = each([](const Expr& v) { return unary(Op::floor, v); });
const Sequel take_averages = [](Graph& graph, const Tensor& x) {
  return average_pool(graph, x, Window::of({2, 2}), true);
};
const Sequel normalise = [](Graph& graph, const Tensor& x) {
  return group_norm(graph, x, 4, twos(graph, {24}), twos(graph, {24}), 1e-5);
};

void expect_fragility(const Sequels& sequels, bool expected) {
  for (const auto& [name, sequel] : sequels) {
    for (const bool apart : {false, true}) {
      EXPECT_EQ(has_fragile_sum(convolution_before(sequel, apart).task), expected) << name << ", apart " << apart;
    }
  }
}

TEST(Fragility, ComesOfSteps) {
  expect_fragility(
      {{"floor", take_floor},
       {"comparison", each([](const Expr& v) { return above(v, 0); })},
       {"cast", each([](const Expr& v) { return cast(DType::i32, v); })},
       {"sign", each(sign)},
       {"threshold", each([](const Expr& v) { return thresholded_relu(v, 1); })},
       {"choice by sign", with_input([](const Expr& v, const Expr& u) { return select(above(v, 0), u, v); })},
       {"a seam's test used again",
        each([](const Expr& v) { return leaky_relu(v, 0.1) + cast(v.type(), below(v, 0)); })},
       {"argmax",
        [](Graph& graph, const Tensor& x) { return find_extreme(graph, x, 1, Reducer::argmax, true, false); }}},
      true);
}

TEST(Fragility, ComesOfSingularities) {
  const Sequel reciprocal = [](Graph& graph, const Tensor& x) {
    const Tensor ratio =
        map(graph, "f", graph.input("count", DType::f32, x.shape), [](const Expr& n) { return 9 / (n + 1e-8); });
    graph.output("ratio", ratio);
    return binary(graph, Op::mul, x, ratio);
  };
  expect_fragility({{"root", take_root},
                    {"logarithm", each([](const Expr& v) { return unary(Op::log, relu(v) + 1e-6); })},
                    {"power", each([](const Expr& v) { return power(v, constant_like(v, 0.3)); })},
                    {"divisor", with_input([](const Expr& v, const Expr& u) { return u / v; })},
                    {"dividend", with_input([](const Expr& v, const Expr& u) { return v / (square(u) + 1e-8); })},
                    {"factor of a reciprocal", reciprocal}},
                   true);
}

TEST(Fragility, PassesThroughElementwiseOperationsAndPooling) {
  const Sequel maxima = [](Graph& graph, const Tensor& x) { return max_pool(graph, x, Window::of({3, 3})); };
  const Sequel joins = [](Graph& graph, const Tensor& x) {
    return transpose(graph, concat(graph, {graph.input("other", DType::f32, x.shape), x}, 1), {0, 2, 3, 1});
  };
  const Sequel divides_another = [](Graph& graph, const Tensor& x) {
    return binary(graph, Op::div, graph.input("other", DType::f32, x.shape), mean(graph, x, {2, 3}, true));
  };
  expect_fragility({{"maxima", then(maxima, take_floor)},
                    {"averages", then(take_averages, take_floor)},
                    {"root mean square", then(each(square), then(take_averages, take_root))},
                    {"concatenation", then(joins, then(each(sigmoid), take_floor))},
                    {"global pooling", then(each(relu), divides_another)}},
                   true);
}

TEST(Fragility, DoesNotComeOfSmoothActivations) {
  expect_fragility(
      {{"relu", each(relu)},
       {"leaky", each([](const Expr& v) { return leaky_relu(v, 0.1); })},
       {"parametric", with_input([](const Expr& v, const Expr& slope) { return select(below(v, 0), v * slope, v); })},
       {"elu", each([](const Expr& v) { return elu(v, 1.5); })},
       {"swish", each([](const Expr& v) { return v * sigmoid(v); })},
       {"mish", each([](const Expr& v) { return v * unary(Op::tanh, softplus(v)); })},
       {"softsign", each(softsign)},
       {"gelu", then(each(gelu), each(gelu_tanh))},
       {"a test for NaN", each([](const Expr& v) { return select(is_nan(v), constant_like(v, 0), v); })},
       {"a constant divisor",
        [](Graph& graph, const Tensor& x) { return binary(graph, Op::div, x, twos(graph, {24, 1, 1})); }}},
      false);
}

TEST(Fragility, EndsAtANormalisationOrAWeightedSum) {
  expect_fragility(
      {{"group norm", normalise},
       {"group norm, then a step", then(normalise, take_floor)},
       {"softmax", [](Graph& graph, const Tensor& x) { return softmax(graph, x, {1}); }},
       {"log softmax", [](Graph& graph, const Tensor& x) { return log_softmax(graph, x, {1}); }},
       {"unit norm", [](Graph& graph, const Tensor& x) { return unit_norm(graph, x, 1, 2); }},
       {"local response",
        [](Graph& graph, const Tensor& x) { return local_response_norm(graph, x, 5, 1e-4, 0.75, 1); }},
       {"convolution", then([](Graph& graph, const Tensor& x) { return convolved(graph, x, 1); }, take_floor)}},
      false);
}

TEST(Fragility, InALaterTaskIsPartOfTheKeyAndOfTheDefinition) {
  const WeightedTask fragile = convolution_before(take_floor, true);
  EXPECT_NE(fragile.key, convolution_before(each(relu), true).key);
  EXPECT_TRUE(has_fragile_sum(deserialize_task(serialize(fragile.task))));
}

TEST(Fragility, CostsNoBuiltInNetworkAConvolution) {
  for (const BuiltinModel& network : builtin_models()) {
    for (const WeightedTask& entry : partition(build_builtin(network.name, {})).tasks) {
      EXPECT_FALSE(has_fragile_sum(entry.task)) << network.name << ": " << entry.task.name;
    }
  }
}

}  // namespace
}  // namespace nt::ops
