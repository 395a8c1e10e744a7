// A convolution of the top left corner of a larger image, which shows whether anything else is read.
#pragma once

#include <cmath>

#include "graph/ops/convolution.hpp"
#include "graph/ops/movement.hpp"
#include "graph/passes/partition.hpp"

namespace nt::testing {

constexpr int64_t crop_side = 15, uncropped_side = 24, crop_channels = 16;

inline Task cropped_convolution(int64_t stride) {
  Graph graph;
  const Tensor x = graph.input("x", DType::f32, {1, uncropped_side, uncropped_side, crop_channels});
  const Tensor crop = ops::transpose(graph, ops::slice(graph, x, {{1, 0, crop_side}, {2, 0, crop_side}}), {0, 3, 1, 2});
  const Tensor weights = graph.constant(Array(DType::f32, {crop_channels, crop_channels, 3, 3}));
  const Tensor y = ops::conv(graph, crop, weights, ops::Window::of({3, 3}, stride));
  graph.output("y", ops::transpose(graph, y, {0, 2, 3, 1}));
  return partition(graph).tasks.at(0).task;
}

inline std::vector<Array> inputs_with_nan_outside_crop(const Task& task) {
  std::vector<Array> inputs;
  for (const auto& [tensor, constant, holds_sizes] : task.inputs) {
    std::vector<double> values;
    for (int64_t i = 0; i < element_count(tensor.shape); ++i) {
      const int64_t pixel = i / crop_channels;
      const bool is_read = constant || (pixel / uncropped_side < crop_side && pixel % uncropped_side < crop_side);
      values.push_back(is_read ? std::sin(static_cast<double>(i * i % 1009)) : NAN);
    }
    inputs.push_back(Array::of_reals(tensor.type, tensor.shape, values));
  }
  return inputs;
}

}  // namespace nt::testing
