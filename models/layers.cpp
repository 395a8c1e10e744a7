#include "models/layers.hpp"

#include <cmath>
#include <numbers>

#include "graph/ops/convolution.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/normalization.hpp"
#include "graph/ops/reduction.hpp"

namespace nt::models {
namespace {

/// How far biases and normalisation parameters stray from doing nothing.
constexpr double small = 0.05;

}  // namespace

Tensor Layers::weights(const Shape& shape, double deviation, double mean) {
  Array values(DType::f32, shape);
  auto* data = reinterpret_cast<float*>(values.mutable_data());
  const double step = deviation * std::numbers::sqrt3 * 0x1p-31;
  for (int64_t i = 0; i < values.size(); ++i) {
    // The high bits of a linear congruential generator: the standard distributions differ between libraries.
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    data[i] = static_cast<float>(mean) + static_cast<float>(static_cast<int32_t>(state_ >> 32) * step);
  }
  return graph.constant(values);
}

Tensor Layers::conv(const Tensor& x, int64_t channels, const ops::Window& window, double gain, int64_t groups) {
  const Shape filter = ops::joined({x.shape[1] / groups}, window.kernel);
  const double deviation = gain / std::sqrt(element_count(filter));
  return ops::conv(graph, x, weights(ops::joined({channels}, filter), deviation), window, groups);
}

Tensor Layers::conv_bias(const Tensor& x, int64_t channels, const ops::Window& window) {
  const Tensor result = conv(x, channels, window, relu_gain, 1);
  return ops::add_channel_bias(graph, result, weights({channels}, small));
}

Tensor Layers::conv_norm(const Tensor& x, int64_t channels, const ops::Window& window, double gain, int64_t groups) {
  const Tensor result = conv(x, channels, window, gain, groups);
  const Tensor scale = weights({channels}, small, 1);
  const Tensor bias = weights({channels}, small);
  return ops::batch_norm(graph, result, scale, bias, {weights({channels}, small), weights({channels}, small, 1)}, 1e-5);
}

Tensor Layers::dense(const Tensor& x, int64_t features, double gain) {
  const Tensor product =
      ops::matmul(graph, x, weights({x.shape.back(), features}, gain / std::sqrt(static_cast<double>(x.shape.back()))));
  return ops::add_bias(graph, product, weights({features}, small));
}

Tensor Layers::layer_norm(const Tensor& x) {
  const Tensor scale = weights({x.shape.back()}, small, 1);
  return ops::layer_norm(graph, x, {-1}, scale, weights({x.shape.back()}, small), 1e-12).result;
}

Tensor Layers::global_average(const Tensor& x) {
  return ops::mean(graph, x, ops::axis_range(2, x.rank()), false, "global_avg_pool");
}

ops::Window padded(const Shape& kernel, int64_t stride) {
  ops::Window window = ops::Window::of(kernel, stride);
  for (int axis = 0; axis < window.rank(); ++axis) window.before[axis] = window.after[axis] = kernel[axis] / 2;
  return window;
}

}  // namespace nt::models
