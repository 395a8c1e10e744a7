// The reference interpreter on a task's stages in turn.
#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/expr/interpreter.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/task/task.hpp"

namespace nt {
namespace {

using Positions = std::vector<int64_t>;

/// So many are listed even of a small tensor. All of it, such as every row's maximum, may need all of a large one.
constexpr double cheap_reads = 1 << 22;

/// The elements of a tensor that are needed. Nothing means all of them.
using Demand = std::optional<Positions>;

/// Adds what `load` reads while the stage computes the elements that are wanted of it.
void add_reads(const Stage& stage, const Demand& wanted, const Expr& load, Demand& demand) {
  Stage reads{{0, DType::i64, {}}, stage.axes, index_value(flatten(load->indices, load->tensor.shape))};
  double steps = 1;
  for (const Expr& reduction : reductions_in(stage.body)) {
    for (const Var& axis : reduction->axes) {
      if (!uses(load, axis) || std::ranges::count(reads.axes, axis) > 0) continue;
      reads.axes.push_back(axis);
      steps *= static_cast<double>(axis.extent);
    }
  }
  const int64_t size = element_count(load->tensor.shape);
  const double most_reads = std::max(4.0 * static_cast<double>(size), cheap_reads);
  if (!wanted || has_lookup(load) || steps * static_cast<double>(wanted->size()) > most_reads) demand.reset();
  if (!demand) return;
  Positions points;
  for (const int64_t position : *wanted) {
    for (int64_t step = 0; step < static_cast<int64_t>(steps); ++step) {
      points.push_back(position * static_cast<int64_t>(steps) + step);
    }
  }
  // A read of padding adds some other element, which does no harm.
  for (const int64_t read : interpret_at(reads, {}, points).integers()) demand->push_back(floor_mod(read, size));
  std::ranges::sort(*demand);
  demand->erase(std::unique(demand->begin(), demand->end()), demand->end());
}

/// Computes the output's demanded elements, and of the producers only what those need.
Array interpret_on_demand(const Task& task, const std::vector<Array>& inputs, const Demand& output) {
  ensure(inputs.size() == task.inputs.size(), "a task is given the wrong number of inputs");
  std::vector<Demand> demands(task.stages.size(), Positions());
  demands.back() = output;
  for (size_t s = task.stages.size(); s-- > 0;) {
    for (const Expr& load : find_all(task.stages[s].body, Op::load)) {
      const int64_t producer = load->tensor.id - std::ssize(inputs);
      if (producer >= 0) add_reads(task.stages[s], demands[s], load, demands[producer]);
    }
  }
  std::vector<Array> values = inputs;
  const auto source = [&](int id) -> const Array& { return values[id]; };
  for (size_t s = 0; s < task.stages.size(); ++s) {
    const Stage& stage = task.stages[s];
    Array value = demands[s] ? interpret_at(stage, source, *demands[s]) : interpret(stage, source);
    if (demands[s] && s + 1 < task.stages.size()) {
      Array whole(stage.tensor.type, stage.tensor.shape);
      const int64_t bytes = byte_size(whole.type());
      for (int64_t i = 0; i < value.size(); ++i) {
        std::copy_n(value.data() + i * bytes, bytes, whole.mutable_data() + (*demands[s])[i] * bytes);
      }
      value = whole;
    }
    values.push_back(std::move(value));
  }
  return values.back();
}

}  // namespace

Array interpret(const Task& task, const std::vector<Array>& inputs) {
  return interpret_on_demand(task, inputs, std::nullopt);
}

Array interpret_at(const Task& task, const std::vector<Array>& inputs, const std::vector<int64_t>& positions) {
  return interpret_on_demand(task, inputs, positions);
}

}  // namespace nt
