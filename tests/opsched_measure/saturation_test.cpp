#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/expr/narrow.hpp"
#include "opsched/measure/measurer.hpp"
#include "opsched/measure/test_data.hpp"
#include "opsched/space/space.hpp"
#include "tests/support/schedules.hpp"

namespace nt::testing {
namespace {

/// Builds a task of quantised layers, each with 8 rows and 48 columns.
class Layers {
 public:
  static constexpr int64_t rows = 8, columns = 48;

  static Expr real(double value) { return real_constant(DType::f32, value); }
  static Expr fused(const Expr& a, const Expr& b, const Expr& c) { return apply(Op::fma, {a, b, c}); }

  Expr input(DType type, const Shape& shape, const Indices& at, bool constant = false) {
    task.inputs.push_back({{static_cast<int>(task.inputs.size()), type, shape}, constant});
    return load(task.inputs.back().tensor, at);
  }

  Expr per_column(DType type) { return input(type, {columns}, {column}, true); }

  /// A scale of 0 stands for one for each column.
  Expr scaled(const Expr& sum, double scale) {
    const Expr factor = scale == 0 ? per_column(DType::f32) : real(scale);
    return fused(sum, factor, per_column(DType::f32));
  }

  Expr product(const Expr& data, const Var& k) {
    const Expr weight = input(DType::i8, {k.extent, columns}, {k, column}, true);
    const Expr sum = reduce(Reducer::sum, {k}, cast(DType::i32, data) * cast(DType::i32, weight));
    return cast(DType::f32, sum + per_column(DType::i32));
  }

  Expr product(DType type, int64_t depth) {
    const Var k = fresh_var(depth);
    return product(input(type, {rows, depth}, {row, k}), k);
  }

  /// `id` counts on from the number of inputs that the task has in the end.
  Tensor stage(int id, const Expr& body) {
    task.stages.push_back({{id, body.type(), {rows, columns}}, {row, column}, body});
    return task.stages.back().tensor;
  }

  const Task& finish(const Expr& body) {
    stage(static_cast<int>(task.inputs.size() + task.stages.size()), body);
    return task;
  }

  Task task;
  Var row = fresh_var(rows), column = fresh_var(columns);
};

std::vector<Array> test_inputs(const Task& task) { return generate_inputs(task, input_recipes(task, false)); }

double share_of(const std::vector<int64_t>& values, const std::function<bool(int64_t)>& is_counted) {
  return static_cast<double>(std::ranges::count_if(values, is_counted)) / static_cast<double>(values.size());
}

/// The share of some results that change when an input's elements are in reverse order, as a wrong kernel might read
/// it.
double share_changed_by(const Task& task, size_t id) {
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < Layers::rows * Layers::columns; i += 5) positions.push_back(i);
  std::vector<Array> inputs = test_inputs(task);
  const Array right = interpret_at(task, inputs, positions);
  std::vector<double> values = inputs[id].reals();
  std::ranges::reverse(values);
  inputs[id] = Array::of_reals(inputs[id].type(), inputs[id].shape(), values);
  const Array wrong = interpret_at(task, inputs, positions);
  double changed = 0;
  for (int64_t i = 0; i < right.size(); ++i) changed += right.real(i) != wrong.real(i) ? 1 : 0;
  return changed / static_cast<double>(right.size());
}

/// Many results are distinct, few are saturated, and every tensor counts in most of them.
void expect_spread(const Task& task, double most_saturated = 0.12, size_t least_distinct = 50) {
  const std::vector<int64_t> values = interpret(task, test_inputs(task)).integers();
  const Range ends = range_of(task.output().type);
  EXPECT_GE(std::set(values.begin(), values.end()).size(), least_distinct);
  EXPECT_LE(share_of(values, [&](int64_t value) { return value == ends.min || value == ends.max; }), most_saturated);
  for (size_t id = 0; id < task.inputs.size(); ++id) {
    if (element_count(task.inputs[id].tensor.shape) == 1) continue;
    EXPECT_GT(share_changed_by(task, id), 0.35) << "input " << id;
  }
}

TEST(Saturation, AProductSpreadsAtAnyDepthAndScale) {
  for (const DType type : {DType::u8, DType::i8}) {
    for (const int64_t depth : {9, 576, 4608}) {
      for (const double scale : {0.0, 0.0007, 0.002, 0.3}) {
        SCOPED_TRACE(::testing::Message() << to_string(type) << ", depth " << depth << ", scale " << scale);
        Layers layers;
        const Expr steps = layers.scaled(layers.product(type, depth), scale);
        expect_spread(layers.finish(quantised(type, steps, Layers::real(type == DType::u8 ? 120 : -5))));
      }
    }
  }
}

TEST(Saturation, AZeroPointAtTheLowEndClipsOnlyTheNegativeHalf) {
  Layers layers;
  const Expr steps = layers.scaled(layers.product(DType::u8, 1152), 0);
  expect_spread(layers.finish(quantised(DType::u8, steps, Layers::real(0))), 0.65);
}

TEST(Saturation, BytesKeepTheirFullRangeIfAScaleCanGiveWay) {
  Layers layers;
  const Expr steps = layers.scaled(layers.product(DType::u8, 576), 0);
  const std::vector<Array> inputs = test_inputs(layers.finish(quantised(DType::u8, steps, Layers::real(128))));
  for (const Array& bytes : {inputs[0], inputs[1]}) {
    EXPECT_EQ(std::ranges::min(bytes.integers()), range_of(bytes.type()).min);
    EXPECT_EQ(std::ranges::max(bytes.integers()), range_of(bytes.type()).max);
  }
}

TEST(Saturation, AResidualHidesNeitherOfItsParts) {
  for (const double scale : {0.0, 0.002}) {
    for (const double other_scale : {0.4, 3.0}) {
      SCOPED_TRACE(::testing::Message() << "scales " << scale << " and " << other_scale);
      Layers layers;
      const Expr steps = layers.scaled(layers.product(DType::u8, 512), scale);
      const Expr own = apply(Op::round, {apply(Op::min, {not_below(steps, Layers::real(-131)), Layers::real(124)})});
      const Expr other = layers.input(DType::u8, {Layers::rows, Layers::columns}, {layers.row, layers.column});
      const Expr sum = Layers::fused(cast(DType::f32, other), Layers::real(other_scale),
                                     Layers::fused(own, Layers::real(0.7), Layers::real(-128 * other_scale)));
      expect_spread(layers.finish(quantised(DType::u8, sum, Layers::real(125))));
    }
  }
}

TEST(Saturation, AChainSpreadsInEveryStage) {
  for (const double scale : {0.0, 0.002}) {
    SCOPED_TRACE(scale);
    Layers layers;
    const auto bytes = [&](const Expr& sum) {
      return quantised(DType::u8, layers.scaled(sum, scale), Layers::real(128));
    };
    const int inputs = scale == 0 ? 12 : 9;
    const Tensor expanded = layers.stage(inputs, bytes(layers.product(DType::u8, 96)));
    const Var tap = fresh_var(9), k = fresh_var(Layers::columns);
    const Expr pixel = load(expanded, {Index(layers.row) + tap - 4, layers.column}, integer_constant(DType::u8, 128));
    const Expr weight = layers.input(DType::f32, {9, Layers::columns}, {tap, layers.column}, true);
    const Tensor filtered =
        layers.stage(inputs + 1, bytes(reduce(Reducer::sum, {tap}, cast(DType::f32, pixel) * weight)));
    const Task task = layers.finish(bytes(layers.product(load(filtered, {layers.row, k}), k)));
    ASSERT_EQ(task.inputs.size(), inputs);
    expect_spread(task);
  }
}

TEST(Saturation, QuantisingFloatsSpreadsWithAnyScale) {
  for (const double scale : {0.0, 1e-4, 20.0}) {
    SCOPED_TRACE(scale);
    Layers layers;
    const Expr x = layers.input(DType::f32, {Layers::rows, Layers::columns}, {layers.row, layers.column});
    const Expr step = scale == 0 ? layers.input(DType::f32, {}, {}) : Layers::real(scale);
    const Expr zero = scale == 0 ? cast(DType::f32, layers.input(DType::u8, {}, {})) : Layers::real(128);
    // A zero point that is drawn may lie near an end. The generated floats have only about a hundred values.
    expect_spread(layers.finish(quantised(DType::u8, x / step, zero)), scale == 0 ? 0.5 : 0.12, 30);
  }
}

TEST(Saturation, AnAverageStaysWithinTheRange) {
  for (const bool is_shifted : {false, true}) {
    for (const double scale : {1.0, 2.3, 5.7}) {
      SCOPED_TRACE(::testing::Message() << "scale " << scale << (is_shifted ? ", through int8" : ""));
      Layers layers;
      const Var k = fresh_var(49);
      const Expr byte = layers.input(DType::u8, {Layers::rows, 49, Layers::columns}, {layers.row, k, layers.column});
      const Expr shifted = bitcast(DType::i8, apply(Op::bit_xor, {byte, integer_constant(DType::u8, 128)}));
      const Expr value = is_shifted ? cast(DType::f32, shifted) + Layers::real(128) : cast(DType::f32, byte);
      const Expr steps = reduce(Reducer::sum, {k}, value) * Layers::real(scale / 49);
      expect_spread(layers.finish(quantised(DType::u8, steps, Layers::real(0))), 0.12, 30);
    }
  }
}

TEST(Saturation, TheLargestOfManyFloatsIsNotAlwaysTheSame) {
  Layers layers;
  const Var k = fresh_var(768);
  const Expr x = layers.input(DType::f32, {Layers::rows, Layers::columns, 768}, {layers.row, layers.column, k});
  const Task task = layers.finish(reduce(Reducer::max, {k}, x));
  const std::vector<double> values = interpret(task, test_inputs(task)).reals();
  EXPECT_GT(std::set(values.begin(), values.end()).size(), values.size() / 2);
}

void expect_moderate(const Task& task) {
  const std::vector<double> values = interpret(task, test_inputs(task)).reals();
  EXPECT_TRUE(std::ranges::all_of(values, [](double value) { return std::abs(value) < 50; }));
  EXPECT_GT(std::ranges::max(values), 0.5);
  EXPECT_GT(share_changed_by(task, 0), 0.9);
}

TEST(Saturation, ADynamicallyQuantisedProductSaturatesNoActivation) {
  Layers layers;
  const Expr sum = layers.product(DType::u8, 3072);
  const Expr result = layers.scaled(sum * layers.input(DType::f32, {}, {}), 0);
  expect_moderate(layers.finish(apply(Op::tanh, {result})));
}

TEST(Saturation, FourBitWeightsGiveModerateFloats) {
  constexpr int64_t depth = 2048, block = 32;
  Layers layers;
  const Var k = fresh_var(depth);
  const Expr byte = layers.input(DType::u8, {Layers::columns, depth / 2}, {layers.column, Index(k) / 2}, true);
  const Expr scale =
      layers.input(DType::f32, {Layers::columns, depth / block}, {layers.column, Index(k) / block}, true);
  const Expr x = layers.input(DType::f32, {Layers::rows, depth}, {layers.row, k});
  const Expr weight = (cast(DType::f32, nibble(byte, Index(k) % 2)) - Layers::real(8)) * scale;
  expect_moderate(layers.finish(reduce(Reducer::sum, {k}, x * weight)));
}

TEST(ColdWeights, AreTheConstantsThatMayHoldAnyValues) {
  Layers layers;
  const Expr sum = layers.product(DType::u8, 8);
  const Expr weights = sum * cast(DType::f32, layers.per_column(DType::f16));
  const Index position = lookup(cast(DType::i64, layers.per_column(DType::u8)), 5);
  const Expr entry = layers.input(DType::f32, {5}, {position}, true);
  const Task task = layers.finish(weights * entry / cast(DType::f32, layers.per_column(DType::i8)));
  // The data, int8 weights, an int32 offset, float16 weights, an index, a float32 table and a divisor.
  EXPECT_EQ(replaceable_weights(task), (std::vector{false, true, false, true, false, true, false}));
}

TEST(ColdWeights, AQuantisedLayerIsCheckedAndTimed) {
  Layers layers;
  const Expr steps = layers.scaled(layers.product(DType::u8, 256), 0);
  const Task layer = layers.finish(quantised(DType::u8, steps, Layers::real(128)));
  const WeightedTask task{layer, task_key(layer), 1};
  const auto measurer = make_measurer({.threads = 1, .weight_bytes = 1 << 20, .timeout = Seconds(120)});
  const Measurement baseline = measurer->measure_default(task);
  ASSERT_EQ(baseline.outcome, Outcome::ok) << baseline.error;
  const ScheduleSpace space(layer, measurer->target());
  for (const Measurement& result : measurer->measure(task, legal_schedules(space, 3), space.default_schedule(1), {})) {
    EXPECT_EQ(result.outcome, Outcome::ok) << result.error;
  }
}

}  // namespace
}  // namespace nt::testing
