// The stages of a graph that run at inference time, in a form that passes can change.
#pragma once

#include <map>
#include <set>
#include <string>

#include "graph/graph.hpp"

namespace nt {

struct LiveStage : Stage {
  std::map<int, std::string> labels;  ///< Of the stages that it was fused from, by id.
  bool is_output = false;
};

struct Dataflow {
  Graph graph;                      ///< Holds the ports and constants. Passes add the constants that they derive.
  std::map<int, LiveStage> stages;  ///< By tensor id, which is a running order.
};

/// Keeps what the outputs depend on, and gives each output a stage of its own.
Dataflow make_dataflow(Graph graph);
void remove_dead_stages(Dataflow& flow);
/// For each tensor, the stages that load it.
std::map<int, std::set<int>> find_users(const Dataflow& flow);

/// The stages whose sums can meet a step or a singularity, as graph/expr/fragility.hpp explains.
std::set<int> find_fragile_sums(const Dataflow& flow);

/// Whether the stage only rearranges or pads another tensor, or is one value.
bool is_view(const Stage& stage);
/// The size of a node's own indices, with what their divisions nest.
int index_terms(const Expr& node);

/// How many times computing the stage evaluates `load`.
double evaluations(const Stage& stage, const Expr& load);
/// Whether the stage is a convolution, matrix product or overlapping window: a reduction that reads its data more
/// than once, or against weights.
bool is_contraction(const Dataflow& flow, const Stage& stage);

}  // namespace nt
