// Appends statements to one launch, and what the two ways of lowering a stage share.
#pragma once

#include <functional>

#include "opsched/gpu/lower/program.hpp"
#include "opsched/gpu/plan/plan.hpp"

namespace nt::gpu {

class PhaseBuilder {
 public:
  using Body = std::function<void()>;
  using Step = std::function<void(const Index&)>;

  /// It builds the program's last phase.
  explicit PhaseBuilder(Program& program) : program_(program), block_(&program.phases.back().body) {}

  const Var& block() const { return program_.phases.back().block; }
  const Var& thread() const { return program_.phases.back().thread; }
  /// Gives the buffer's tensor its id, and its name a number.
  Tensor declare(Buffer buffer);
  Tensor registers(std::string name, DType type, Shape shape) {
    return declare({std::move(name), {0, type, std::move(shape)}, Buffer::Home::registers});
  }

  void add(Statement statement) { block_->push_back(std::move(statement)); }
  void store(const Tensor& tensor, Indices at, const Expr& value, const Var& lane = {0, 1}) {
    add({Store{{tensor, std::move(at)}, value, lane}});
  }
  void barrier() { add({Barrier{}}); }
  /// A loop of one trip is no loop.
  void loop(const Extent& count, int64_t unroll, const Step& step);
  /// Registers can be indexed only in such a loop.
  void unrolled(int64_t count, const Step& step) { loop(count, count, step); }
  void when(const Expr& condition, const Body& body);

 private:
  Block nested(const Body& body);

  Program& program_;
  Block* block_;
};

/// A stage, with the part of it that this block computes.
struct StageInBlock {
  const StagePlan& stage;
  Expr body;        ///< It reads the stages that are placed in the launch from shared memory.
  Element result;   ///< In terms of the stage's axes.
  int64_t scratch;  ///< A byte offset into shared memory.
  /// With `block_rows`, the batch entry and the first row.
  Index batch, first_row;

  /// Finishes the point from the value of its reduction, if that was computed apart.
  void finish(PhaseBuilder& builder, const Indices& point, const Expr& reduced, const Var& lane) const;
};

void lower_points(PhaseBuilder& builder, const StageInBlock& part);
void lower_product(PhaseBuilder& builder, const StageInBlock& part);

}  // namespace nt::gpu
