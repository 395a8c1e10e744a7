#include "opsched/cpu/lower/detour.hpp"

#include "opsched/cpu/lower/tile.hpp"

namespace nt::cpu {
namespace {

/// Loops over the tile's axes from `axis` on, which keeps the code short. The vector axis stays in registers, and so
/// does the innermost other one, whose sums hide each other's latency.
void lower_in_loops(BlockBuilder& builder, const std::vector<Storage>& storage, const StagePlan& stage, Box tile,
                    int axis) {
  int last = static_cast<int>(tile.size()) - 1;
  while (last > 0 && (last == stage.vector_axis || tile[last].extent == 1)) --last;
  if (axis >= last) return lower_tile(builder, storage, stage, tile, {});
  const Var step = fresh_var(axis == stage.vector_axis ? 1 : tile[axis].extent);
  if (step.extent > 1) tile[axis] = {tile[axis].start + step, 1};
  builder.loop(step, step.extent, [&] { lower_in_loops(builder, storage, stage, tile, axis + 1); });
}

}  // namespace

void unless_detoured(BlockBuilder& builder, const std::vector<Storage>& storage, const StagePlan& stage,
                     const Box& tile, const BlockBuilder::Body& usual) {
  if (!stage.detour) return usual();
  Point corner;
  for (size_t a = 0; a < tile.size(); ++a) corner.bindings.emplace_back(stage.axes[a], tile[a].start);
  Evaluator evaluator(builder, storage, 1, false, {});
  const Index taken = builder.check(evaluator.evaluate(cast(DType::i64, stage.detour->test), corner), 2);
  StagePlan other = stage;
  other.body = stage.detour->body;
  builder.branch({{taken, 1, 0}}, usual, [&] { lower_in_loops(builder, storage, other, tile, 0); });
}

}  // namespace nt::cpu
