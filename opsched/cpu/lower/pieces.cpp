#include "opsched/cpu/lower/pieces.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "graph/expr/rewrite.hpp"

namespace nt::cpu {
namespace {

/// The ends of the axis, and the positions between them where a choice changes.
std::vector<int64_t> cuts_of(const std::vector<Expr>& tests, const Var& axis) {
  std::set<int64_t> cuts{0, axis.extent};
  for (const Expr& test : tests) {
    const Index start = Index(axis) - test->indices[0];
    if (!start.is_constant()) continue;
    for (const int64_t cut : {start.offset(), start.offset() + test->integer}) {
      cuts.insert(std::clamp<int64_t>(cut, 0, axis.extent));
    }
  }
  return {cuts.begin(), cuts.end()};
}

StagePlan piece_of(StagePlan stage, size_t axis, int64_t begin, int64_t end) {
  const Var inside = fresh_var(end - begin);
  stage.bind({{stage.axes[axis], Index(inside) + begin}});
  stage.axes[axis] = inside;
  return stage;
}

}  // namespace

void for_piece_of_tile(BlockBuilder& builder, const StagePlan& stage, const Box& tile,
                       const std::function<void(const StagePlan&, const Box&)>& lower) {
  // A reduction's code is too long to repeat, and hides the cost of choosing.
  const bool reduces = has_reduction(stage.body);
  const std::vector<Expr> tests = reduces ? std::vector<Expr>() : find_all(stage.body, Op::in_range);
  size_t axis = 0;
  std::vector<int64_t> cuts;
  for (size_t a = 0; a < tile.size() && !tests.empty(); ++a) {
    if (stage.axes[a].varies() || tile[a].last) continue;
    if (tile[a].extent == stage.axes[a].extent) continue;  // Its choices are made at compile time.
    if (std::vector<int64_t> found = cuts_of(tests, stage.axes[a]); found.size() > cuts.size()) {
      cuts = std::move(found);
      axis = a;
    }
  }
  if (cuts.size() <= 2) return lower(stage, tile);

  const Interval& along = tile[axis];
  int64_t grain = along.extent;
  for (const int64_t cut : cuts) grain = std::gcd(grain, cut);
  const bool on_grain = along.start % grain == 0;
  const bool whole_vectors = axis != stage.vector_axis || grain % stage.lanes == 0;
  if (grain < along.extent && on_grain && whole_vectors) {
    // Smaller tiles that never span pieces.
    const Var step = fresh_var(along.extent / grain);
    Box part = tile;
    part[axis] = {along.start + Index(step) * grain, grain};
    return builder.loop(step, step.extent, [&] { for_piece_of_tile(builder, stage, part, lower); });
  }
  const bool always_inside = on_grain && grain == along.extent;
  const std::function<void(size_t)> try_piece = [&](size_t piece) {
    if (piece + 1 == cuts.size()) return lower(stage, tile);
    const int64_t begin = cuts[piece], end = cuts[piece + 1];
    if (end - begin < along.extent) return try_piece(piece + 1);
    Box inner = tile;
    inner[axis].start = along.start - begin;
    const auto body = [&] { lower(piece_of(stage, axis, begin, end), inner); };
    if (always_inside && piece + 2 == cuts.size()) return body();
    builder.branch({{inner[axis].start, end - begin - along.extent + 1, 0}}, body, [&] { try_piece(piece + 1); });
  };
  try_piece(0);
}

}  // namespace nt::cpu
