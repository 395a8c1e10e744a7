#include "frontend/onnx/operators.hpp"

#include <algorithm>

namespace nt::onnx {
namespace {

std::string known_as(const NodeDef& node) {
  if (!node.name.empty() || node.outputs.empty()) return fmt::format("node \"{}\"", node.name);
  return fmt::format("the node that makes \"{}\"", node.outputs[0]);
}

/// The nodes of each unsupported operator.
using Uses = std::map<std::string, std::vector<const NodeDef*>>;

/// The tensors at which the graph could end, if the unsupported nodes only follow the network. That is taken to be so
/// if no product depends on them.
std::vector<std::string> ends_before(const Uses& uses, const std::vector<const NodeDef*>& nodes) {
  std::set<std::string> early, late;
  std::vector<std::string> ends;
  for (const NodeDef* node : nodes) {
    const auto is_late = [&](const std::string& name) { return late.contains(name); };
    if (!uses.contains(node->op) && std::ranges::none_of(node->inputs, is_late)) {
      if (node->op != "Constant") early.insert(node->outputs.begin(), node->outputs.end());
      continue;
    }
    if (node->op == "Conv" || node->op == "MatMul" || node->op == "Gemm") return {};
    late.insert(node->outputs.begin(), node->outputs.end());
    for (const std::string& name : node->inputs) {
      if (!name.empty() && early.contains(name) && std::ranges::count(ends, name) == 0) ends.push_back(name);
    }
  }
  return ends;
}

std::string advice_on(const Uses& uses, const std::vector<const NodeDef*>& nodes) {
  constexpr size_t most_ends = 8;
  const auto has_domain = [&](std::string_view domain) {
    return std::ranges::any_of(uses, [&](const auto& use) { return use.first.starts_with(domain); });
  };
  if (has_domain("com.microsoft.nchwc.") || has_domain("com.ms.internal.")) {
    return "\n  ONNX Runtime wrote these for one kind of CPU; import the model from before it was optimised, or save "
           "it with the level ORT_ENABLE_EXTENDED";
  }
  if (has_domain("com.microsoft.BeamSearch") || has_domain("com.microsoft.GreedySearch") ||
      has_domain("com.microsoft.WhisperBeamSearch")) {
    return "\n  this file holds a whole search; import its encoder and its decoder as models of their own";
  }
  if (has_domain("ai.onnx.contrib.")) {
    return "\n  operators of ai.onnx.contrib prepare text, sound or images; do that outside the model, and export the "
           "network alone";
  }
  std::vector<std::string> ends = ends_before(uses, nodes);
  for (std::string& name : ends) name = '"' + name + '"';
  if (ends.empty() || ends.size() > most_ends) return "\n  define them as custom operators, in Python or C++";
  return fmt::format(
      "\n  they only post-process the results, so the graph can end before them, with --output-name for {}"
      "\n  or define them as custom operators, in Python or C++",
      list_in_words(ends));
}

}  // namespace

const OperatorTable<Node>& operator_table() {
  static const OperatorTable<Node> table = make_table<Node>({
      {"elementwise", elementwise_operators()},
      {"constants and casts", constant_operators()},
      {"shapes", shape_operators()},
      {"indexing", indexing_operators()},
      {"convolution and pooling", convolution_operators()},
      {"matrix products", matrix_operators()},
      {"reductions", reduction_operators()},
      {"normalisation and losses", normalization_operators()},
      {"sampling", sampling_operators()},
      {"attention", attention_operators()},
      {"recurrent", recurrent_operators()},
      {"quantisation", quantization_operators()},
      {"quantised products", integer_product_operators()},
      {"quantised forms of float operators", qlinear_operators()},
      {"weights quantised in blocks", block_weight_operators()},
      {"layers that ONNX Runtime fuses", fused_layer_operators()},
      {"attention with masks, of ONNX Runtime", fused_attention_operators()},
      {"attention of language models, of ONNX Runtime", grouped_attention_operators()},
      {"signals", signal_operators()},
      {"random numbers", random_operators()},
      {"control flow", control_operators()},
      {"sequences", sequence_operators()},
  });
  return table;
}

void require_supported(const Model& model, const CustomOperators& custom, const std::vector<const NodeDef*>& nodes,
                       bool branches_count) {
  std::vector<std::pair<const NodeDef*, bool>> pending;
  for (const NodeDef* node : nodes) pending.emplace_back(node, true);
  std::set<std::string> seen_functions;
  Uses uses;
  bool refused = false;
  for (size_t next = 0; next < pending.size(); ++next) {
    const auto [node, counts] = pending[next];
    if (custom.contains(node->op)) continue;
    for (const auto& entry : node->attributes) {
      if (!entry.second.graph) continue;
      for (const NodeDef& inner : entry.second.graph->nodes) pending.emplace_back(&inner, branches_count);
    }
    if (const auto function = model.functions.find(node->op); function != model.functions.end()) {
      if (!seen_functions.insert(node->op).second) continue;
      for (const NodeDef& inner : function->second.body.nodes) pending.emplace_back(&inner, counts);
    } else if (!operator_table().contains(node->op)) {
      uses[node->op].push_back(node);
      refused = refused || counts;
    }
  }
  if (!refused) return;
  std::string message =
      fmt::format("the model uses {} unsupported operator{}", uses.size(), uses.size() > 1 ? "s" : "");
  for (const auto& [op, users] : uses) {
    message += fmt::format("\n  {}: {} {}{}", op, users.size(), users.size() > 1 ? "nodes, such as " : "node, ",
                           known_as(*users[0]));
  }
  throw InputError(message + advice_on(uses, nodes));
}

std::string describe(const NodeDef& node) { return fmt::format("{} ({})", known_as(node), node.op); }

}  // namespace nt::onnx
