// The table of TensorFlow operators. Each family's rows are in a file of their own under operators/.
#pragma once

#include "frontend/operator_table.hpp"
#include "frontend/tensorflow/node.hpp"

namespace nt::tensorflow {

using Operators = std::vector<OperatorRow<Node>>;

Operators elementwise_operators();
Operators source_operators();
Operators shape_operators();
Operators indexing_operators();
Operators image_operators();
Operators reduction_operators();

/// The value of the variable that is the first input.
Value variable_value(Node& node);

/// All but those for calls and control flow, which the walker handles itself.
const OperatorTable<Node>& operator_table();

}  // namespace nt::tensorflow
