// A plan for a GPU: how each stage is shared between threads. A stage has three axes: the batch, the rows and the
// columns.
#pragma once

#include <array>
#include <variant>

#include "opsched/gpu/plan/target.hpp"
#include "opsched/plan/cost.hpp"
#include "opsched/plan/plan.hpp"

namespace nt::gpu {

constexpr int warp_threads = 32;
constexpr int fragment_side = 16;
constexpr int widest_access = 4;  ///< In elements.

/// A thread, or a team of them, computes a few rows by one vector of columns.
struct PointTiling {
  int threads = 1;
  int rows = 1;
  int lanes = 1;  ///< It divides the extent that it runs along.
  int team = 1;   ///< The threads that share one reduction.
  /// Neighbouring threads, and the lanes, take neighbouring terms of the reduction in place of neighbouring columns.
  bool along_terms = false;
  bool shuffles = false;  ///< A team combines its results within warps first.
};

/// One factor of a product, and the axis of the result that only it has.
struct ProductSide {
  int tile = 1;     ///< Points of one thread; with tensor cores, fragments of one warp.
  int threads = 1;  ///< With tensor cores, warps.
  /// It is contiguous along the reduction, and is laid out so in shared memory too.
  bool along_depth = false;
  int lanes = 1;  ///< Of its copy to shared memory.
};

/// The body has one sum of left × right, over one axis. The left uses no column, and the right no row.
struct ProductTiling {
  std::array<ProductSide, 2> sides;
  int warp_columns = 1;  ///< Threads of a warp that lie along the columns.
  int slices = 1;        ///< Groups of a block's threads, each of which sums a share of the terms.
  int depth = 4;         ///< Terms that a slice takes between barriers.
  int buffers = 1;
  Precision precision = Precision::fp32;

  bool uses_tensor_cores() const { return precision != Precision::fp32; }
  /// Of the factors in shared memory.
  DType tile_type() const { return precision == Precision::fp16 ? DType::f16 : DType::f32; }
  int fragment_depth() const { return precision == Precision::fp16 ? 16 : 8; }
  /// A block's points along one side.
  int span(int side) const {
    return sides[side].tile * sides[side].threads * (uses_tensor_cores() ? fragment_side : 1);
  }
  int threads() const {
    return sides[0].threads * sides[1].threads * slices * (uses_tensor_cores() ? warp_threads : 1);
  }
  /// The sums go through shared memory on their way to the epilogue.
  bool stages_sums() const { return slices > 1 || uses_tensor_cores(); }
};

struct StagePlan : PlainStage {
  StagePlan(PlainStage stage) : PlainStage(std::move(stage)) {}

  std::variant<PointTiling, ProductTiling> work;
  /// Unless it is 0, a block computes this many whole rows of the stage, and first of the stages placed in it.
  int block_rows = 0;

  const PointTiling* points() const { return std::get_if<PointTiling>(&work); }
  const ProductTiling* product() const { return std::get_if<ProductTiling>(&work); }
  int threads() const { return points() ? points()->threads : product()->threads(); }
};

using Plan = PlanOf<StagePlan>;

/// Whether the elements, as `lane` runs, are one aligned vector that lies wholly inside the tensor or outside it.
bool is_vector_access(const Tensor& tensor, const Indices& indices, const Var& lane);
/// The body's sole reduction, if its axes have been joined into one. Only such a one is shared between threads.
Expr tiled_reduction(const Expr& body);
/// Like unflatten, but a position past the end gives a first index past its end.
Indices split_position(const Index& position, const Shape& shape);

std::string describe_tiling(const Plan& plan, const StagePlan& stage, Printer& print);
PlanCost estimate_cost(const Plan& plan, const Target& gpu);

}  // namespace nt::gpu
