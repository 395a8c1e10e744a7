#include "frontend/onnx/operators.hpp"

namespace nt::onnx {
namespace {

bool shape_depends_on_data(std::string_view op) {
  return op == "NonZero" || op == "Compress" || op == "Unique" || op == "NonMaxSuppression";
}

std::string known_as(const NodeDef& node) {
  if (!node.name.empty() || node.outputs.empty()) return fmt::format("node \"{}\"", node.name);
  return fmt::format("the node that makes \"{}\"", node.outputs[0]);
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
      {"control flow and sequences", control_operators()},
  });
  return table;
}

void require_supported(const Model& model, const CustomOperators& custom, const std::vector<const NodeDef*>& nodes,
                       bool branches_count) {
  std::vector<std::pair<const NodeDef*, bool>> pending;
  for (const NodeDef* node : nodes) pending.emplace_back(node, true);
  std::set<std::string> seen_functions;
  std::map<std::string, std::vector<const NodeDef*>> uses;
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
    } else if (!operator_table().contains(node->op) || shape_depends_on_data(node->op)) {
      uses[node->op].push_back(node);
      refused = refused || (counts && !operator_table().contains(node->op));
    }
  }
  if (!refused) return;
  std::string message =
      fmt::format("the model uses {} unsupported operator{}", uses.size(), uses.size() > 1 ? "s" : "");
  for (const auto& [op, users] : uses) {
    message += fmt::format("\n  {}: {} {}{}", op, users.size(), users.size() > 1 ? "nodes, such as " : "node, ",
                           known_as(*users[0]));
    if (shape_depends_on_data(op)) message += " (its output has a data-dependent shape)";
  }
  throw InputError(message +
                   "\n  if they only post-process the results, end the graph before them with --output-name"
                   "\n  or define them as custom operators, in Python or C++");
}

std::string describe(const NodeDef& node) { return fmt::format("{} ({})", known_as(node), node.op); }

}  // namespace nt::onnx
