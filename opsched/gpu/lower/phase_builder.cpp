#include "opsched/gpu/lower/phase_builder.hpp"

#include <utility>

#include "graph/expr/rewrite.hpp"

namespace nt::gpu {

Tensor PhaseBuilder::declare(Buffer buffer) {
  buffer.tensor.id = static_cast<int>(program_.buffers.size());
  buffer.name += "_" + std::to_string(buffer.tensor.id);
  program_.phases.back().buffers.push_back(buffer.tensor.id);
  return program_.buffers.emplace_back(std::move(buffer)).tensor;
}

Block PhaseBuilder::nested(const Body& body) {
  Block inner;
  Block* outer = std::exchange(block_, &inner);
  body();
  block_ = outer;
  return inner;
}

void PhaseBuilder::loop(const Extent& count, int64_t unroll, const Step& step) {
  if (count == 1) return step(0);
  const Var var = fresh_var(count);
  add({For{var, std::min(unroll, var.extent), nested([&] { step(var); })}});
}

void PhaseBuilder::when(const Expr& condition, const Body& body) {
  if (condition->op != Op::constant) return add({If{condition, nested(body)}});
  if (condition->integer != 0) body();
}

void StageInBlock::finish(PhaseBuilder& builder, const Indices& point, const Expr& reduced, const Var& lane) const {
  const Bindings bindings = bind_vars(stage.axes, point);
  const Expr value = reduced ? replace(body, tiled_reduction(body), reduced) : body;
  builder.store(result.tensor, substitute(result.at, bindings), substitute(value, bindings), lane);
}

}  // namespace nt::gpu
