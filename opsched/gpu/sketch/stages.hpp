// Puts stages in the form that GPU tilings need, with all of the tiling filled in that no knob changes.
#pragma once

#include <optional>

#include "graph/expr/contraction.hpp"
#include "opsched/gpu/plan/plan.hpp"

namespace nt::gpu {

/// A stage's axes, as the batch, the rows and the columns.
using AxisGroups = std::array<std::vector<Var>, 3>;

/// Whether a product gets the product tiling, or is computed point by point like any other stage.
enum class Products : uint8_t { tiled, as_points };

/// A new variable that runs through all the values of these together.
Var joined(const std::vector<Var>& vars);
/// Gives the stage the three `axes`, each of which joins a group. Its one reduction, if any, gets one axis too.
void join_groups(PlainStage& stage, const AxisGroups& groups, const std::array<Var, 3>& axes);
void join_groups(PlainStage& stage, const AxisGroups& groups);

/// The stage's contraction, if it is a float32 sum of products that the product tiling can take.
std::optional<Contraction> product_of(const PlainStage& stage);

/// For a stage whose axes are joined. In both, `lanes` is the most that would make sense.
void prepare_points(StagePlan& stage, const Target& gpu);
void prepare_product(StagePlan& stage);
/// Joins the axes and prepares the stage: as a product if both factors are used for several points.
StagePlan prepared(PlainStage stage, const Target& gpu, Products products = Products::tiled);

/// Moves the stage's products to tensor cores, if they fill a fragment; says whether it did. For fp16, a constant
/// factor is then stored in that type.
bool use_tensor_cores(Plan& plan, StagePlan& stage, Precision precision);

/// Has blocks each reduce `terms` of the stage's reduction into the tensor `id`. Gives the stage that finishes it.
StagePlan split_between_blocks(StagePlan& stage, int64_t terms, int id, const Target& gpu);

}  // namespace nt::gpu
