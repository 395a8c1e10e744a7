#include "tests/opsched_schedules/sized_runs.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "graph/expr/interpreter.hpp"
#include "tests/opsched_schedules/random_graph.hpp"

namespace nt::testing {
namespace {

int64_t between(int64_t least, int64_t most, std::mt19937& random) {
  return least + static_cast<int64_t>(random() % static_cast<uint64_t>(most - least + 1));
}

Resizer sizes_of(const Task& task, const Inputs& inputs) {
  return to_sizes(varies(task) ? inputs.back().integers() : std::vector<int64_t>());
}

}  // namespace

Extent random_dimension(Graph& graph, int64_t usual, int64_t least, std::mt19937& random) {
  if (!graph.dimensions.empty() && random() % 4 == 0) return usual;
  const int slot = static_cast<int>(graph.dimensions.size());
  Dimension dimension{"n" + std::to_string(slot), slot};
  dimension.least = std::max(least, std::array<int64_t, 4>{0, 1, 1, usual / 2}[random() % 4]);
  dimension.most = std::max(dimension.least + 1, between(usual, usual + usual / 2 + 2, random));
  const int64_t smallest = std::max<int64_t>(dimension.least, 1);
  dimension.typical = random() % 4 == 0 ? smallest : between(smallest, dimension.most, random);
  graph.dimensions.push_back({dimension});
  graph.typical_sizes.resize(1);
  graph.typical_sizes[0].push_back(dimension.typical);
  return Extent(dimension);
}

std::vector<std::vector<int64_t>> sample_sizes(const Graph& graph, std::mt19937& random) {
  constexpr int mixtures = 4;
  constexpr std::array<int64_t, 8> primes{2, 3, 5, 7, 13, 17, 31, 67};
  std::vector<std::vector<int64_t>> runs(graph.dimensions.empty() ? 1 : 3 + mixtures);
  for (const SizeRange& range : graph.dimensions) {
    const auto& [name, slot, least, most, typical] = range.dimension;
    const std::array fixed{least, most, typical};
    for (size_t run = 0; run < runs.size(); ++run) {
      const std::array<int64_t, 6> drawn{
          least, most, 1, primes[random() % primes.size()], between(least, most, random), between(least, most, random)};
      runs[run].push_back(run < fixed.size() ? fixed[run] : std::clamp(drawn[random() % drawn.size()], least, most));
    }
  }
  return runs;
}

Resizer to_sizes(const std::vector<int64_t>& sizes) {
  return Resizer([sizes](const Dimension& dimension) { return sizes.at(dimension.slot); });
}

Array sizes_operand(const std::vector<int64_t>& sizes) { return Array::of_integers(DType::i64, {sizes.size()}, sizes); }

Task fixed_for(const Task& task, const Inputs& inputs) {
  return varies(task) ? at_typical_sizes(resized(task, sizes_of(task, inputs))) : task;
}

Inputs random_inputs(const Task& task, const std::vector<int64_t>& sizes, std::mt19937& random) {
  Inputs inputs;
  for (const auto& [tensor, constant, holds_sizes] : task.inputs) {
    const Shape shape = to_sizes(sizes)(tensor.shape);
    inputs.push_back(holds_sizes ? sizes_operand(sizes) : random_array(tensor.type, shape, random));
    // A constant table of positions is never negative.
    if (constant && is_integer(tensor.type)) inputs.back() = Array(tensor.type, shape);
  }
  return inputs;
}

Array corner_of(const Array& whole, const Shape& shape) {
  const std::string memory(reinterpret_cast<const char*>(whole.data()), whole.byte_count());
  return Footprint(whole.type(), whole.shape(), shape).values_in(memory);
}

Footprint::Footprint(DType type, const Shape& room, const Shape& used) : type_(type), used_(used) {
  locate(make_stage(0, used, [&](const Indices& at) { return index_value(flatten(at, room)); }));
}

Footprint::Footprint(const Task& task, const Inputs& inputs) : type_(task.output().type) {
  const Stage& last = task.stages.back();
  const Placement place = task.placement.value_or(Placement{last.tensor.shape, to_indices(last.axes)});
  const Stage addresses{{0, DType::i64, last.tensor.shape}, last.axes, index_value(flatten(place.at, place.shape))};
  used_ = sizes_of(task, inputs)(last.tensor.shape);
  locate(sizes_of(task, inputs)(addresses));
}

void Footprint::locate(const Stage& addresses) {
  if (!is_empty(used_)) positions_ = interpret(addresses, {}).integers();
}

std::string Footprint::poison() const {
  const int64_t elements = positions_.empty() ? 0 : std::ranges::max(positions_) + 1;
  std::string memory(elements * byte_size(type_), is_float(type_) ? '\xff' : '\x5a');
  return memory;
}

std::string Footprint::holding(const Array& values) const {
  std::string memory = poison();
  const int64_t bytes = byte_size(type_);
  for (int64_t i = 0; i < values.size(); ++i) {
    std::memcpy(&memory[positions_.at(i) * bytes], values.data() + i * bytes, bytes);
  }
  return memory;
}

Array Footprint::values_in(const std::string& memory) const {
  Array values(type_, used_);
  const int64_t bytes = byte_size(type_);
  for (int64_t i = 0; i < values.size(); ++i) {
    std::memcpy(values.mutable_data() + i * bytes, &memory.at(positions_[i] * bytes), bytes);
  }
  return values;
}

std::string operand_memory(const Operand& operand, const Inputs& inputs) {
  const Array value = operand.packing ? interpret(*operand.packing, {inputs[operand.input]}) : inputs[operand.input];
  if (!varies(operand.tensor.shape)) return {reinterpret_cast<const char*>(value.data()), size_t(value.byte_count())};
  return Footprint(value.type(), operand.tensor.shape, value.shape()).holding(value);
}

}  // namespace nt::testing
