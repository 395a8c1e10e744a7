#include "frontend/tensorflow/operators.hpp"

namespace nt::tensorflow {

const OperatorTable<Node>& operator_table() {
  static const OperatorTable<Node> table = make_table<Node>({
      {"elementwise", elementwise_operators()},
      {"constants, variables and lists", source_operators()},
      {"shapes", shape_operators()},
      {"indexing", indexing_operators()},
      {"images", image_operators()},
      {"products and reductions", reduction_operators()},
  });
  return table;
}

}  // namespace nt::tensorflow
