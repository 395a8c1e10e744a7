#include "opsched/cpu/plan/traffic.hpp"

#include <algorithm>
#include <cmath>

#include "graph/expr/rewrite.hpp"

namespace nt::cpu {
namespace {

/// How many values an index takes while each axis runs over its span, and every other variable over all its range.
double reach(const Index& index, const std::vector<Var>& axes, const std::vector<int64_t>& spans) {
  double width = 1;
  double combinations = 1;
  for (const Term& term : index.terms()) {
    double values = static_cast<double>(term.var.extent);
    if (const Compound* compound = term.compound.get()) {
      const auto divisor = static_cast<double>(compound->divisor);
      const double inner = compound->value ? 1 : reach(compound->operand, axes, spans);
      values = compound->kind == Compound::Kind::quotient ? std::max(1.0, inner / divisor) : std::min(inner, divisor);
    } else if (const auto axis = std::ranges::find(axes, term.var); axis != axes.end()) {
      values = static_cast<double>(spans[axis - axes.begin()]);
    }
    width += static_cast<double>(std::abs(term.coefficient)) * (values - 1);
    combinations *= values;
  }
  return std::min(width, combinations);
}

}  // namespace

Footprints::Footprints(const StagePlan& stage, const std::vector<int64_t>& region) {
  std::vector<std::vector<int64_t>> spans{region};
  for (const Loop& loop : stage.loops) {
    std::vector<int64_t> inner = spans.back();
    inner[loop.axis] = std::min(loop.step, inner[loop.axis]);
    trips_.push_back(static_cast<double>(spans.back()[loop.axis]) / static_cast<double>(inner[loop.axis]));
    spans.push_back(std::move(inner));
  }
  const auto touch = [&](const Tensor& tensor, const Indices& indices) {
    Touched& touched = touched_[tensor.id];
    touched.bytes.resize(spans.size());
    touched.run.resize(spans.size(), INFINITY);
    touched.moves.resize(trips_.size());
    const auto size = static_cast<double>(element_count(tensor.shape) * byte_size(tensor.type));
    for (size_t depth = 0; depth < spans.size(); ++depth) {
      double bytes = byte_size(tensor.type);
      bool contiguous = true;
      for (size_t d = indices.size(); d-- > 0;) {
        const auto extent = static_cast<double>(tensor.shape[d]);
        const double values = std::min(extent, reach(indices[d], stage.axes, spans[depth]));
        bytes *= values;
        if (contiguous && values < extent) touched.run[depth] = bytes = std::max(bytes, line_bytes);
        contiguous = contiguous && values == extent;
      }
      touched.bytes[depth] = std::min(size, touched.bytes[depth] + bytes);
    }
    for (size_t depth = 0; depth < trips_.size(); ++depth) {
      const auto uses_axis = [&](const Index& index) { return index.uses(stage.axes[stage.loops[depth].axis]); };
      if (trips_[depth] > 1 && std::ranges::any_of(indices, uses_axis)) touched.moves[depth] = true;
    }
  };
  touch(stage.tensor, stage.store);
  for (const Expr& load : find_all(stage.body, Op::load)) touch(load->tensor, load->indices);
}

double Footprints::total(size_t depth) const {
  double bytes = 0;
  for (const auto& [id, touched] : touched_) bytes += touched.bytes[depth];
  return bytes;
}

std::map<int, double> Footprints::traffic(double cache_bytes, double run_bytes) const {
  size_t fitting = 0;
  while (fitting < trips_.size() && total(fitting) > cache_bytes) ++fitting;
  std::map<int, double> result;
  for (const auto& [id, touched] : touched_) {
    // What one trip of the loop just outside leaves in the cache is still there for the next.
    size_t depth = fitting;
    if (depth > 0 && total(depth) <= cache_bytes) --depth;
    double bytes = touched.bytes[depth] * (1 + run_bytes / touched.run[depth]);
    for (size_t outer = 0; outer < depth; ++outer) bytes *= trips_[outer];
    result[id] = bytes;
  }
  return result;
}

}  // namespace nt::cpu
