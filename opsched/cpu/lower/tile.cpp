#include "opsched/cpu/lower/tile.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "opsched/cpu/lower/reduction.hpp"
#include "opsched/math/expand.hpp"

namespace nt::cpu {
namespace {

/// A maths function is a chain of some twenty dependent instructions, too long for a core to overlap many by itself.
constexpr size_t points_abreast = 4;

bool has_maths(const Expr& expr) {
  bool found = false;
  visit(expr, [&](const Expr& node) {
    found = found || needs_expansion(node);
    return node->op != Op::reduce;
  });
  return found;
}

/// The tile's points with the vector axis fastest, so that a broadcast is used up before the next is loaded.
std::vector<Point> points_of(const StagePlan& stage, const Box& tile) {
  Point corner;
  for (size_t a = 0; a < tile.size(); ++a) corner.bindings.emplace_back(stage.axes[a], tile[a].start);
  std::vector<Point> points{corner};
  const auto spread = [&](int axis, int64_t step) {
    const Var whole = fresh_var(step);
    const Var partial = fresh_var(tile[axis].extent % step);
    std::vector<Point> wider;
    for (const Point& point : points) {
      for (int64_t offset = 0; offset < tile[axis].extent; offset += step) {
        Point& next = wider.emplace_back(point);
        next.lane = offset + step <= tile[axis].extent ? whole : partial;
        if (axis == stage.vector_axis && tile[axis].last) next.last_lane = *tile[axis].last - tile[axis].start;
        next.bindings[axis].second = tile[axis].start + offset + next.lane;
      }
    }
    points = std::move(wider);
  };
  for (int axis = 0; axis < std::ssize(tile); ++axis) {
    if (axis != stage.vector_axis && tile[axis].extent > 1) spread(axis, 1);
  }
  if (stage.vector_axis >= 0) spread(stage.vector_axis, stage.lanes);
  return points;
}

}  // namespace

void lower_tile(BlockBuilder& builder, const std::vector<Storage>& storage, const StagePlan& stage, const Box& tile,
                const std::vector<TileLoop>& loops) {
  const TileContext* context = nullptr;
  Evaluator evaluator(
      builder, storage, stage.lanes, stage.converts_float16,
      [&](const Expr& reduction, const Point& point) { lower_reduction(*context, reduction, {point}); });
  const TileContext own{builder, evaluator, stage, storage, loops};
  context = &own;
  const std::vector<Point> points = points_of(stage, tile);
  builder.scope([&] {
    lower_reductions_in(own, stage.body, points);
    std::vector<Point> stored;
    std::vector<Access> accesses;
    for (const Point& point : points) {
      std::optional<Access> access = evaluator.locate(stage.tensor, stage.store, point);
      ensure(access.has_value(), "a stage's stores do not step evenly along its vector axis");
      if (!builder.simplify(access->guards, access->active_lanes)) continue;
      stored.push_back(point);
      accesses.push_back(std::move(*access));
    }
    const bool abreast = has_maths(stage.body);
    for (size_t i = 0; i < stored.size(); ++i) {
      if (abreast && i % points_abreast == 0) {
        evaluator.evaluate_abreast(stage.body,
                                   std::span(stored).subspan(i, std::min(points_abreast, stored.size() - i)));
      }
      const int lanes = accesses[i].active_lanes > 1 ? stage.lanes : 1;
      const ValueId value = builder.widen(evaluator.evaluate(stage.body, stored[i]), lanes);
      builder.effect({.kind = Instruction::Kind::store,
                      .type = stage.tensor.type,
                      .lanes = lanes,
                      .args = {value},
                      .access = std::move(accesses[i])});
    }
  });
}

}  // namespace nt::cpu
