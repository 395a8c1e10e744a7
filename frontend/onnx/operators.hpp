// The table of ONNX operators. Each family's rows are in a file of their own under operators/.
#pragma once

#include "frontend/onnx/node.hpp"
#include "frontend/operator_table.hpp"

namespace nt::onnx {

using Operators = std::vector<OperatorRow<Node>>;

Operators elementwise_operators();
Operators constant_operators();
Operators shape_operators();
Operators indexing_operators();
Operators convolution_operators();
Operators matrix_operators();
Operators reduction_operators();
Operators normalization_operators();
Operators sampling_operators();
Operators attention_operators();
Operators recurrent_operators();
Operators quantization_operators();
Operators integer_product_operators();
Operators qlinear_operators();
Operators block_weight_operators();
Operators fused_layer_operators();
Operators fused_attention_operators();
Operators grouped_attention_operators();
Operators signal_operators();
Operators random_operators();
Operators control_operators();
Operators sequence_operators();

const OperatorTable<Node>& operator_table();

/// Hands the node, with all its attributes, to the user's function.
Values import_custom(Node& node, const Attributes& attributes, const CustomOperator& function);

/// Refuses the nodes, if they or the functions that they call use operators that are not supported, and lists all of
/// those. An operator inside a branch may never be reached, so it is a reason to refuse only if `branches_count`.
void require_supported(const Model& model, const CustomOperators& custom, const std::vector<const NodeDef*>& nodes,
                       bool branches_count);

/// `node "name" (Conv)`; a node without a name goes by its first output.
std::string describe(const NodeDef& node);

}  // namespace nt::onnx
