#include "tests/opsched_schedules/narrow_graph.hpp"

#include <array>
#include <cmath>

#include "graph/expr/narrow.hpp"
#include "graph/ops/block_matmul.hpp"
#include "graph/ops/convolution.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/pooling.hpp"
#include "graph/ops/quantization.hpp"
#include "graph/ops/scalar.hpp"
#include "tests/opsched_schedules/random_graph.hpp"

namespace nt::testing {
namespace {

class NarrowGenerator {
 public:
  NarrowGenerator(std::mt19937& random, Sizes sizes) : random_(random), varies_(sizes == Sizes::varying) {}

  NarrowCase make(NarrowFamily family) {
    graph_.output("y", family == NarrowFamily::quantised ? quantised_network()
                       : family == NarrowFamily::integer ? integer_product()
                                                         : narrow_weights());
    return {std::move(graph_), std::move(inputs_)};
  }

 private:
  int64_t pick(const Shape& choices) { return choices[random_() % choices.size()]; }
  bool coin() { return pick({0, 1}) == 1; }
  Extent sized(int64_t usual, int64_t least = 0) {
    return varies_ ? random_dimension(graph_, usual, least, random_) : Extent(usual);
  }
  DType byte_type() { return coin() ? DType::u8 : DType::i8; }

  Array bytes(DType type, const Shape& shape, bool extreme = false) {
    Array array(type, capacities(shape));
    const Range range = range_of(type);
    const int64_t end = pick({0, 1, 2});  // All the lowest, all the highest, or a mix.
    for (int64_t i = 0; i < array.size(); ++i) {
      const bool is_lowest = end == 2 ? coin() : end == 0;
      array.set_integer(i, !extreme ? static_cast<int64_t>(random_()) : is_lowest ? range.min : range.max);
    }
    return array;
  }

  Tensor input(const Array& values, const Shape& shape) {
    inputs_.push_back(values);
    return graph_.input("x" + std::to_string(inputs_.size()), values.type(), shape);
  }

  Tensor floats(const Shape& shape) { return input(random_array(DType::f32, capacities(shape), random_), shape); }

  /// Floats that each block quantises to int8 with no close call, as the first of every 16 is the largest.
  Tensor far_from_ties(const Extent& rows, int64_t depth) {
    Array values = random_array(DType::f32, {rows.capacity(), depth}, random_);
    for (int64_t i = 0; i < values.size(); ++i) {
      const double steps = 126 * values.real(i), whole = std::round(steps);
      const int64_t divisor = 1 + i % depth / 128 % 3 + i / depth;
      const double size = 1.0 / static_cast<double>(divisor);
      values.set_real(i, size * (i % depth % 16 == 0 ? std::copysign(1, steps) : (whole + (steps - whole) / 2) / 127));
    }
    return input(values, {rows, depth});
  }

  /// 2^exponent, and here and there twice that.
  Tensor scales(const Shape& shape, int exponent) {
    Array array(DType::f32, shape);
    for (int64_t i = 0; i < array.size(); ++i) array.set_real(i, std::ldexp(i % 3 == 1 ? 2 : 1, exponent));
    return graph_.constant(array);
  }

  /// Near the middle of the type's range, and often just there.
  Tensor zero_points(DType type, const Shape& shape) {
    Array array(type, shape);
    const bool is_symmetric = coin();
    for (int64_t i = 0; i < array.size(); ++i) {
      array.set_integer(i, range_of(type).min + 128 + (is_symmetric ? 0 : pick({-9, -2, 0, 5})));
    }
    return graph_.constant(array);
  }

  ops::Quantization activations(DType type) {
    const Tensor lowest = graph_.constant(Array::of_integers(type, {}, {range_of(type).min}));
    return {scales({}, -7), pick({0, 1, 2}) == 0 ? lowest : zero_points(type, {})};
  }

  Tensor through(const Tensor& x, const ops::Quantization& how) {
    return ops::dequantize(graph_, ops::quantize(graph_, x, how, DType::f32), how);
  }

  /// Scaled so that the sums are about as large as the data.
  Tensor dequantised_weights(const Shape& shape, int64_t axis) {
    const DType type = byte_type();
    const Shape channels = coin() ? Shape{} : Shape{shape[axis]};
    const int64_t terms = element_count(shape) / shape[axis];
    const int exponent = -7 - static_cast<int>(std::log2(terms) / 2);
    return ops::dequantize(graph_, graph_.constant(bytes(type, shape)),
                           {scales(channels, exponent), zero_points(type, channels), axis});
  }

  ops::Window window(const Shape& kernels) {
    const int64_t kernel = pick(kernels);
    ops::Window taps = ops::Window::of({kernel, pick({kernel, kernel, 1})}, pick({1, 1, 2}));
    for (int axis = 0; axis < 2; ++axis) {
      taps.before[axis] = taps.kernel[axis] / 2;
      taps.after[axis] = coin() ? taps.kernel[axis] / 2 : taps.kernel[axis] - 1;
    }
    if (kernel == 3 && pick({0, 1, 2, 3}) == 0) taps.dilations[0] = taps.before[0] = taps.after[0] = 2;
    return taps;
  }

  Tensor convolve(const Tensor& x, int64_t outputs, const ops::Window& taps, int64_t groups) {
    const Tensor weights = dequantised_weights(ops::joined(Shape{outputs, x.shape[1] / groups}, taps.kernel), 0);
    Tensor y = ops::conv(graph_, x, weights, taps, groups);
    if (coin()) y = ops::add_channel_bias(graph_, y, scales({outputs}, -4));
    const auto clip = [](const Expr& v) { return ops::clamp(v, -0.25, 0.5); };
    return coin() ? y : ops::map(graph_, "activation", y, coin() ? ops::UnaryFunction(ops::relu) : clip);
  }

  Tensor layer(const Tensor& x, const ops::Quantization& how) {
    const DType type = how.zero.type;
    const int64_t channels = x.shape[1];
    switch (pick({0, 0, 1, 2, 3, 4, 5})) {
      case 0: return convolve(x, pick({5, 16, 24, 67}), window({1, 1, 3}), 1);
      case 1: return convolve(x, channels * pick({1, 1, 1, 2}), window({3, 5}), channels);
      case 2: return channels % 2 == 0 ? convolve(x, 2 * pick({3, 16}), window({1, 3}), 2) : x;
      case 3:
        return x.shape[3].varies() && x.shape[3].least() < 2 ? x : ops::max_pool(graph_, x, ops::Window::of({1, 2}, 1));
      case 4: {
        const Tensor branch = through(convolve(x, channels, ops::Window::of({1, 1}), 1), activations(type));
        return ops::binary(graph_, Op::add, branch, x);
      }
      default: return ops::concat(graph_, {x, through(convolve(x, 16, ops::Window::of({1, 1}), 1), how)}, 1);
    }
  }

  Tensor quantised_network() {
    ops::Quantization how = activations(byte_type());
    if (pick({0, 1, 2, 3}) == 0) {
      const int64_t depth = pick({3, 16, 37, 256});
      const Tensor a = through(floats({sized(pick({1, 3})), sized(pick({1, 7, 33})), depth}), how);
      const Tensor b =
          coin() ? dequantised_weights({depth, pick({1, 16, 67})}, 1)
                 : ops::transpose(graph_, through(floats({a.shape[0], sized(19), depth}), activations(byte_type())),
                                  {0, 2, 1});
      const Tensor product = ops::matmul(graph_, a, b);
      return coin() ? product : ops::quantize(graph_, product, activations(byte_type()), DType::f32);
    }
    const bool is_large = pick({0, 1, 2, 3, 4}) == 0;  // Enough for the stages to be chained.
    Tensor x = through(floats({is_large ? Extent(1) : sized(1), pick({3, 8, 13}),
                               sized(is_large ? 61 : pick({5, 9}), 1), sized(is_large ? 67 : pick({8, 11}), 1)}),
                       how);
    x = through(convolve(x, is_large ? 72 : pick({6, 16, 35}), window({1, 3, 7}), 1), how);
    if (is_large) {
      x = coin() ? ops::max_pool(graph_, x, window({3})) : convolve(x, x.shape[1], window({3}), x.shape[1]);
      return through(convolve(through(x, how), 8, ops::Window::of({1, 1}), 1), how);
    }
    for (int64_t layers = pick({1, 2, 3}); layers > 0; --layers) {
      const Tensor y = layer(x, how);
      if (coin()) how = activations(how.zero.type);
      x = through(y, how);
    }
    return x;
  }

  /// Bytes as int32, less a zero point of the given shape that may be known only at run time.
  Tensor centred(const Shape& shape, const Shape& zero_shape, bool is_constant, bool extreme) {
    is_constant = is_constant && !varies(shape);
    const DType type = byte_type();
    const Array values = bytes(type, shape, extreme), zero = bytes(type, zero_shape, extreme);
    const Tensor wide = ops::convert(graph_, is_constant ? graph_.constant(values) : input(values, shape), DType::i32);
    if (pick({0, 1, 2}) == 0) return wide;
    const Tensor point =
        !varies(zero_shape) && (is_constant || coin()) ? graph_.constant(zero) : input(zero, zero_shape);
    return ops::binary(graph_, Op::sub, wide, ops::convert(graph_, point, DType::i32));
  }

  Tensor integer_product() {
    const bool extreme = coin(), has_weights = pick({0, 1, 1, 1}) == 1;
    if (coin()) {
      const auto unless_weights = [&](int64_t usual) { return has_weights ? Extent(usual) : sized(usual); };
      const Extent rows = sized(pick({1, 7, 35})), depth = unless_weights(pick({2, 7, 64, 130, 2048})),
                   columns = unless_weights(pick({1, 16, 49, 83}));
      const Tensor a = centred({rows, depth}, coin() ? Shape{} : Shape{rows, 1}, false, extreme);
      return ops::matmul(graph_, a, centred({depth, columns}, coin() ? Shape{} : Shape{columns}, has_weights, extreme));
    }
    const int64_t groups = pick({1, 1, 2, 19}), channels = groups == 19 ? 1 : pick({3, 8, 32});
    const int64_t outputs = groups == 19 ? groups : groups * pick({5, 32});
    const ops::Window taps = window({1, 3, 3, 5});
    const bool is_channels_last = coin();
    const Extent batch = sized(2), height = sized(6, 1), width = sized(9, 1);
    Tensor x = centred(is_channels_last ? Shape{batch, height, width, groups * channels}
                                        : Shape{batch, groups * channels, height, width},
                       {}, false, extreme);
    if (is_channels_last) x = ops::transpose(graph_, x, {0, 3, 1, 2});
    const Shape zero_shape = coin() ? Shape{} : Shape{outputs, 1, 1, 1};
    const Tensor w = centred(ops::joined(Shape{outputs, channels}, taps.kernel), zero_shape, has_weights, extreme);
    return ops::conv(graph_, x, w, taps, groups);
  }

  Tensor narrow_weights() {
    const int64_t usual_rows = pick({1, 1, 5, 18}), columns = pick({35, 64, 131});
    const auto half = [&](const Shape& shape) {
      const Array values = random_array(coin() ? DType::f16 : DType::bf16, shape, random_);
      return ops::convert(graph_, graph_.constant(values), DType::f32);
    };
    switch (pick({0, 1, 2, 3, 3, 3})) {
      case 0: return ops::linear(graph_, floats({sized(usual_rows), 129}), half({columns, 129}));
      case 1:
        return ops::conv(graph_, floats({1, 24, sized(7, 3), sized(9, 3)}), half({columns, 24, 3, 3}),
                         ops::Window::of({3, 3}));
      case 2: return ops::matmul(graph_, floats({sized(usual_rows), 128}), dequantised_weights({128, columns}, 1));
      default: break;
    }
    const int64_t block = pick({16, 32, 128}), bits = pick({4, 4, 8}), blocks = pick({1, 3, 8, 64});
    const Shape each{columns, blocks};
    const Tensor zeros = coin() ? graph_.constant(Array::of_integers(DType::u8, {}, {int64_t{1} << (bits - 1)}))
                                : graph_.constant(bytes(DType::u8, each));
    const ops::BlockWeights weights{graph_.constant(bytes(DType::u8, {columns, blocks, block * bits / 8}, coin())),
                                    bits, graph_.constant(random_array(DType::f32, each, random_)), zeros};
    return ops::block_matmul(graph_, far_from_ties(sized(usual_rows), blocks * block - pick({0, 0, 5})), weights,
                             coin());
  }

  std::mt19937& random_;
  bool varies_;
  Graph graph_;
  std::vector<Array> inputs_;
};

}  // namespace

std::string to_string(NarrowFamily family) {
  return std::array{"quantised", "integer", "weights"}.at(static_cast<size_t>(family));
}

NarrowCase random_narrow_case(NarrowFamily family, std::mt19937& random, Sizes sizes) {
  return NarrowGenerator(random, sizes).make(family);
}

Inputs NarrowCase::inputs_at(const std::vector<int64_t>& sizes) const {
  Inputs corners;
  for (size_t i = 0; i < inputs.size(); ++i) {
    corners.push_back(corner_of(inputs[i], to_sizes(sizes)(graph.inputs()[i].tensor.shape)));
  }
  return corners;
}

std::vector<InterpretedCall> interpret_calls(const Partition& parts, const std::vector<Array>& inputs,
                                             const std::vector<int64_t>& sizes) {
  std::map<int, Array> values{{sizes_id, sizes_operand(sizes)}};
  for (size_t i = 0; i < inputs.size(); ++i) values[parts.graph.inputs()[i].tensor.id] = inputs[i];
  std::vector<InterpretedCall> calls;
  for (const Call& call : parts.calls) {
    InterpretedCall& done = calls.emplace_back(InterpretedCall{parts.kernels[call.kernel].task});
    for (const int id : call.inputs) {
      done.operands.push_back(values.contains(id) ? values[id] : parts.graph.value(parts.graph.tensor(id)));
      const Shape& shape = done.task.inputs[done.operands.size() - 1].tensor.shape;
      done.operands.back() = done.operands.back().reshaped(to_sizes(sizes)(shape));
    }
    values[call.output] = done.result = interpret(fixed_for(done.task, done.operands), done.operands);
  }
  return calls;
}

std::vector<std::pair<Task, std::vector<Inputs>>> varying_calls(const NarrowCase& network, const TargetFacts& target,
                                                                std::mt19937& random) {
  const Partition parts = partition(prepare(network.graph), target);
  std::vector<std::pair<Task, std::vector<Inputs>>> calls(parts.calls.size());
  for (const std::vector<int64_t>& sizes : sample_sizes(parts.graph, random)) {
    const std::vector<InterpretedCall> done = interpret_calls(parts, network.inputs_at(sizes), sizes);
    for (size_t i = 0; i < calls.size(); ++i) {
      calls[i].first = done[i].task;
      calls[i].second.push_back(done[i].operands);
    }
  }
  std::erase_if(calls, [](const auto& call) { return !varies(call.first); });
  return calls;
}

}  // namespace nt::testing
