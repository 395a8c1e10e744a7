// The inputs that a task is measured on, and the outputs that its default schedule is checked at.
#pragma once

#include <chrono>

#include "graph/task/task.hpp"
#include "opsched/measure/wire/values.hpp"

namespace nt {

int32_t type_code(DType type);

/// Values that suit how the task uses each input: indices in range, divisors that are not zero, positive operands of
/// sqrt, log and pow, and weights small enough for their sums not to saturate an activation or a quantised value.
/// Where arithmetic moves such an index out of range after all, `least_indices` makes each as small as it may be.
std::vector<Recipe> input_recipes(const Task& task, bool least_indices);
/// For a task whose sizes vary: gives the recipes of its typical run the layouts that its kernels read, and the sizes.
void lay_out_inputs(const Task& task, std::vector<Recipe>& recipes);
/// Where its kernels write in a typical run.
Layout output_layout(const Task& task);

/// For each input, whether it is a constant that a timed run may read from the worker's pool of random weights instead.
std::vector<bool> replaceable_weights(const Task& task);
/// The values that the worker makes of the recipes.
std::vector<Array> generate_inputs(const Task& task, const std::vector<Recipe>& recipes);

/// Row-major positions: all of a small tensor, and otherwise a seeded sample that is rich in corners and edges.
std::vector<int64_t> sample_positions(const Shape& shape);

struct Samples {
  std::vector<int64_t> positions;
  std::string values;  ///< Their bytes, end to end.
};

/// The interpreter's results at the sample positions, or at fewer, evenly spread, if all would outlast `budget`.
Samples interpret_samples(const Task& task, const std::vector<Array>& inputs, std::chrono::duration<double> budget);

}  // namespace nt
