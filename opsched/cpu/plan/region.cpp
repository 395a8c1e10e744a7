#include "opsched/cpu/plan/region.hpp"

#include <algorithm>

#include "graph/expr/rewrite.hpp"

namespace nt::cpu {
namespace {

bool uses_any(const Index& index, const std::vector<Var>& vars) {
  return std::ranges::any_of(vars, [&](const Var& var) { return index.uses(var); });
}

/// The values that an index takes as the `inner` variables run and all others stand still.
Interval sweep(const Index& index, const std::vector<Var>& inner) {
  Interval result{index.offset(), 1};
  for (const Term& term : index.terms()) {
    const Index part(0, {term});
    if (!uses_any(part, inner) && !part.has_lookup()) {
      result.start = result.start + part;
      continue;
    }
    const Range range = part.range();
    Interval swept{range.min, range.max - range.min + 1};
    if (term.compound && term.compound->kind == Compound::Kind::quotient && term.coefficient > 0) {
      const Extent& divisor = term.compound->divisor;
      const Interval numerator = sweep(term.compound->operand, inner);
      const int64_t extent =
          ceil_div(numerator.extent - 1, std::max<int64_t>(divisor.least(), 1)) * term.coefficient + 1;
      if (extent < swept.extent || divisor.varies()) {
        swept = {numerator.start / divisor * term.coefficient, std::min(extent, swept.extent)};
      }
    }
    result = {result.start + swept.start, result.extent + swept.extent - 1};
  }
  return result;
}

/// The index's value where each variable has the last one in `ends`, if no other point gives a larger.
std::optional<Index> upper_end(const Index& index, const Bindings& ends) {
  Index total = index.offset();
  for (const auto& [coefficient, var, compound] : index.terms()) {
    const bool is_quotient = compound && compound->kind == Compound::Kind::quotient;
    if ((coefficient < 0 && !var.is_size()) || (compound && !is_quotient)) return std::nullopt;
    const std::optional<Index> end = compound ? upper_end(compound->operand, ends) : substitute(Index(var), ends);
    if (!end) return std::nullopt;
    total = total + (compound ? *end / compound->divisor : *end) * coefficient;
  }
  return total;
}

Interval join(const Interval& a, const Interval& b, int64_t extent) {
  const Index gap = b.start - a.start;
  if (!gap.is_constant()) return {0, extent};
  const int64_t first = std::min<int64_t>(0, gap.offset());
  Interval both{a.start + first, std::max(a.extent, gap.offset() + b.extent) - first};
  if (a.last && b.last && (*b.last - *a.last).is_constant())
    both.last = (*b.last - *a.last).offset() > 0 ? b.last : a.last;
  return both;
}

/// Cuts an interval to the tensor where that can be done statically.
Interval fit(const Interval& interval, int64_t extent) {
  if (interval.last && !interval.start.is_constant()) return interval;
  if (interval.extent >= extent) return {0, extent, interval.last};
  if (!interval.start.is_constant()) return interval;
  const int64_t first = std::clamp<int64_t>(interval.start.offset(), 0, extent - 1);
  return {first, std::clamp<int64_t>(interval.start.offset() + interval.extent - first, 1, extent - first),
          interval.last};
}

bool runs_inside(const Plan& plan, int stage, int host) {
  const std::optional<Place>& place = plan.stages[stage].place;
  return place && (place->stage == host || runs_inside(plan, place->stage, host));
}

}  // namespace

Box whole_box(const StagePlan& stage) {
  Box box;
  for (const Var& axis : stage.axes) box.push_back({0, axis.extent});
  return box;
}

std::vector<Box> required_boxes(const Plan& plan, int host, const Box& host_box) {
  std::vector<Box> boxes(plan.stages.size());
  for (int consumer = host; consumer >= 0; --consumer) {
    const StagePlan& stage = plan.stages[consumer];
    if (consumer != host && !runs_inside(plan, consumer, host)) continue;
    Box& box = boxes[consumer];
    for (size_t a = 0; a < box.size(); ++a) box[a] = fit(box[a], stage.axes[a].extent);
    if (consumer == host || box.empty()) box = consumer == host ? host_box : whole_box(stage);
    std::vector<Var> inner;
    std::vector<Var> ending_early;
    Bindings bindings, ends;
    for (size_t a = 0; a < stage.axes.size(); ++a) {
      inner.push_back(fresh_var(box[a].extent));
      bindings.emplace_back(stage.axes[a], box[a].start + inner.back());
      ends.emplace_back(stage.axes[a], box[a].last.value_or(box[a].start + (box[a].extent - 1)));
      if (box[a].last) ending_early.push_back(stage.axes[a]);
    }
    std::vector<Expr> loads;
    visit(stage.body, [&](const Expr& node) {
      inner.insert(inner.end(), node->axes.begin(), node->axes.end());
      for (const Var& axis : node->axes) ends.emplace_back(axis, axis.count() - 1);
      const int producer = node->op == Op::load ? plan.stage_of(node->tensor) : -1;
      if (producer >= 0 && runs_inside(plan, producer, host)) loads.push_back(node);
      return true;
    });
    for (const Expr& load : loads) {
      Box& needed = boxes[plan.stage_of(load->tensor)];
      const bool first = needed.empty();
      needed.resize(load->indices.size());
      for (size_t d = 0; d < needed.size(); ++d) {
        Interval read = sweep(substitute(load->indices[d], bindings), inner);
        if (uses_any(load->indices[d], ending_early)) read.last = upper_end(load->indices[d], ends);
        needed[d] = first ? read : join(needed[d], read, load->tensor.shape[d].capacity());
      }
    }
  }
  return boxes;
}

}  // namespace nt::cpu
