// Convolutions whose inputs would spoil Winograd's algorithm, if nothing guarded it.
#pragma once

#include <fmt/core.h>

#include <cmath>
#include <random>

#include "graph/ops/convolution.hpp"
#include "graph/ops/movement.hpp"
#include "graph/passes/partition.hpp"

namespace nt::testing {

/// Each image of the batch has one of these faults, in turn.
enum class Hazard { huge_value, nan, infinity, huge_pixel, huge_half, alone_among_zeros, near_overflow, quiet_channel };
constexpr int64_t hazard_count = 8;

struct HazardousConvolution {
  int64_t channels = 16, groups = 1, taps = 3, stride = 1, height = 13, width = 14;

  Task task() const {
    Graph graph;
    const Tensor x =
        ops::transpose(graph, graph.input("x", DType::f32, {hazard_count, height, width, channels}), {0, 3, 1, 2});
    ops::Window window = ops::Window::of({height == 1 ? 1 : taps, taps}, stride);
    window.pad_same(x.shape, true);
    const Tensor weights = graph.constant(Array(DType::f32, {channels, channels / groups, window.kernel[0], taps}));
    graph.output("y", ops::transpose(graph, ops::conv(graph, x, weights, window, groups), {0, 2, 3, 1}));
    return partition(graph).tasks.at(0).task;
  }

  /// Data and weights are positive, so no sum cancels, and each output can be held to a share of its own size.
  std::vector<Array> inputs(const Task& task, std::mt19937& random) const {
    std::uniform_real_distribution ordinary(0.25, 1.0);
    Array x(DType::f32, task.inputs[0].tensor.shape), weights(DType::f32, task.inputs[1].tensor.shape);
    for (int64_t i = 0; i < weights.size(); ++i) {
      // They lie as taps, channels and filters. Without groups, the first channel is in other units than the rest.
      const bool is_scaled = groups == 1 && i / channels % channels == 0;
      weights.set_real(i, ordinary(random) / static_cast<double>(taps * taps * channels) / (is_scaled ? unit : 1));
    }
    const int64_t pixels = height * width;
    for (int64_t image = 0; image < hazard_count; ++image) {
      const auto spot = static_cast<int64_t>(random() % pixels);
      for (int64_t i = 0; i < pixels * channels; ++i) {
        const auto hazard = static_cast<Hazard>(image);
        const double in_units = hazard == Hazard::quiet_channel && groups == 1 && i % channels == 0 ? unit : 1;
        x.set_real(image * pixels * channels + i,
                   ordinary(random) * in_units * factor(hazard, i / channels - spot, i % channels));
      }
    }
    return {x, weights};
  }

 private:
  static constexpr double unit = 1e7;

  /// `offset` counts pixels from the image's one special pixel.
  static double factor(Hazard hazard, int64_t offset, int64_t channel) {
    const bool is_spot = offset == 0 && channel == 5;
    switch (hazard) {
      case Hazard::nan: return is_spot ? NAN : 1;
      case Hazard::infinity: return is_spot ? INFINITY : 1;
      case Hazard::huge_pixel: return offset == 0 ? 1e5 : 1;
      case Hazard::huge_half: return offset >= 0 ? 1e9 : 1;
      case Hazard::alone_among_zeros: return is_spot ? 1e6 : 0;
      case Hazard::near_overflow: return 1e38;
      default: return is_spot ? 1e6 : 1;
    }
  }
};

/// Empty if each element is within `tolerance` of its own expected value. So a zero has to be exact.
inline std::string relative_difference(const Array& actual, const Array& expected, double tolerance) {
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double is = actual.real(i), should = expected.real(i);
    const bool close = std::isfinite(should) && std::fabs(is - should) <= tolerance * std::fabs(should);
    if (!close && is != should && !(std::isnan(is) && std::isnan(should))) {
      return fmt::format("element {} of {} is {}, not {}", i, expected.size(), is, should);
    }
  }
  return "";
}

}  // namespace nt::testing
