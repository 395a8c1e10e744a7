// Operators that draw random numbers, and give new ones in each run.
#include "graph/ops/random.hpp"

#include "frontend/onnx/operators.hpp"
#include "graph/ops/elementwise.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

Seed seed_of(Node& node) { return node.has("seed") ? Seed(node.real("seed", 0)) : std::nullopt; }

/// The shape and the type are those of the input, if the operator has one.
Values drawn(Node& node, Tensor (*draw)(Graph&, const Shape&, const Seed&), double offset, double scale) {
  const Shape shape = node.has_input(0) ? node.input(0).shape : Shape(node.integers("shape"));
  const DType type =
      node.has_input(0) && !node.has("dtype") ? *node.value(0).type : element_type(node.integer("dtype", 1));
  require(is_float(type), "the result must be floats, not {}", to_string(type));
  return {exact<Value>(node.graph, map(node.graph, "", draw(node.graph, shape, seed_of(node)), [&](const Expr& x) {
                         return cast(type, cast(type == DType::f64 ? type : DType::f32, x) * scale + offset);
                       }))};
}

Values normal_node(Node& node) { return drawn(node, random_normal, node.real("mean", 0), node.real("scale", 1)); }

Values uniform_node(Node& node) {
  return drawn(node, random_uniform, node.real("low", 0), node.real("high", 1) - node.real("low", 0));
}

Values bernoulli(Node& node) {
  const Tensor& chances = node.input(0);
  const DType type = node.has("dtype") ? element_type(node.integer("dtype")) : *node.value(0).type;
  const auto decide = [&](const Expr& x, const Expr& chance) {
    return cast(type, less(cast(chance.type(), x), chance));
  };
  const Tensor draws = random_uniform(node.graph, chances.shape, seed_of(node));
  return {exact<Value>(node.graph, map(node.graph, "bernoulli", draws, chances, decide))};
}

Values multinomial(Node& node) {
  constexpr int64_t int32_code = 6;
  const Tensor classes = random_classes(node.graph, node.input(0), node.integer("sample_size", 1), seed_of(node));
  return {exact<Value>(node.graph, convert(node.graph, classes, element_type(node.integer("dtype", int32_code))))};
}

}  // namespace

Operators random_operators() {
  return {
      {"RandomNormal RandomNormalLike", normal_node},
      {"RandomUniform RandomUniformLike", uniform_node},
      {"Bernoulli", bernoulli},
      {"Multinomial", multinomial},
  };
}

}  // namespace nt::onnx
