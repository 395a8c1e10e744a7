#include "frontend/tensorflow/checks.hpp"

#include "graph/ops/elementwise.hpp"

namespace nt::tensorflow {
namespace {

using namespace ops;

void add_check(Node& node, const Guard& guard, Tensor condition) {
  if (guard) {
    condition = map(node.graph, "", condition, *guard,
                    [](const Expr& holds, const Expr& taken) { return either(holds, unary(Op::bit_not, taken)); });
  }
  node.graph.check("check " + describe(node.definition), condition);
}

}  // namespace

Guard within_branch(Graph& graph, const Guard& outer, const Tensor& condition, bool side) {
  require_rank(condition, 0, "its condition");
  const Tensor taken = map(graph, "", condition, [&](const Expr& value) {
    return side ? cast(DType::boolean, value) : unary(Op::bit_not, cast(DType::boolean, value));
  });
  return outer ? binary(graph, Op::bit_and, *outer, taken) : taken;
}

void assert_true(Node& node, const Guard& guard) {
  require(node.input(0).type == DType::boolean, "its condition must be a bool");
  add_check(node, guard, node.input(0));
}

void check_numerics(Node& node, const Guard& guard) {
  const Tensor& x = node.input(0);
  const DType declared = *node.value(0).type;
  require(is_float(declared), "it takes floats, not {}", to_string(declared));
  add_check(node, guard, map(node.graph, "is_finite", x, [&](const Expr& value) {
              return below(unary(Op::abs, cast(x.type, cast(declared, value))), infinity);
            }));
}

void ensure_shape(Node& node) {
  const OpenShape& wanted = node.attribute("shape", Attribute::Kind::shape).shape;
  if (!wanted || !node.value(0).is_tensor()) return;
  const Shape& shape = node.input(0).shape;
  require(allows(*wanted, shape), "the shape {} is not the {} that it asks for", to_string(shape),
          nt::describe(*wanted));
}

}  // namespace nt::tensorflow
