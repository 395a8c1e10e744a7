// The passes between a graph and its tasks, in the order in which `partition` runs them. All match structure alone.
#pragma once

#include <vector>

#include "graph/passes/dataflow.hpp"

namespace nt {

/// Turns loads of single-valued constants into literals, and absorbs reshapes, transposes, slices, broadcasts and
/// padding into the indices of their readers.
void absorb_views(Dataflow& flow);

/// Rewrites GELU, exact or in its tanh form, from any spelling into one.
void recognise_gelu(Dataflow& flow);

/// Moves a literal scale from a factor of a sum of products to its result, which leaves the factor a view. Exporters
/// write attention with such scales.
void hoist_scales(Dataflow& flow);

/// Inlines each stage whose one reader needs each element once: elementwise chains, and epilogues onto reductions.
void fuse_stages(Dataflow& flow);

/// Moves constant scales after a product with weights into the weights, and joins constant offsets into one bias.
/// Huge and non-finite ones stay where they are, and so do those after a fragile sum.
void fold_affine(Dataflow& flow);

/// Puts a stage's reduction first in each sum and product, so that x + f(x) and f(x) + x are one task.
void order_operands(Dataflow& flow);

/// Stores intermediate tensors channels-last.
void choose_layouts(Dataflow& flow);

/// Replaces each part of a stage that depends only on constants by one constant, laid out as the stage walks it.
void fold_constants(Dataflow& flow);

/// The stages of each task, producers first, and the tasks in running order. A normalisation's stages stay together,
/// and so do attention's and those of a chain whose intermediates are better kept in the cache.
std::vector<std::vector<int>> group_stages(const Dataflow& flow);

/// Takes a mean around a pivot if another task subtracts it. Where its own task does, that is left to planning.
void pivot_lone_means(Dataflow& flow, const std::vector<std::vector<int>>& groups);

/// The first main operation's description and a word for each one fused with it:
/// "conv2d 3x3 1x64x56x56 -> 64 +bias+relu". A chain names its other main operations and leaves out the rest.
std::string name_task(const Dataflow& flow, const std::vector<int>& group);

}  // namespace nt
