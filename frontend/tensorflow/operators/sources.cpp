// Operators that make a tensor from a description, a variable or a list.
#include <cstring>

#include "frontend/tensorflow/operators.hpp"
#include "graph/ops/generation.hpp"
#include "graph/ops/movement.hpp"

namespace nt::tensorflow {
namespace {

using namespace ops;

/// Up to this size a constant that is stored as one value is written out, so that a layer's task does not depend on
/// whether its weights happen to be equal.
constexpr int64_t largest_written_out = 1 << std::min(26, constant_bits);
constexpr int64_t longest_list = 1 << 20;

Values constant_node(Node& node) {
  const Constant& stored = *node.attribute("value", Attribute::Kind::constant).constant;
  require(stored.problem.empty(), "{}", stored.problem);
  const Array& given = stored.values;
  const int64_t count = element_count(stored.shape), width = byte_size(given.type());
  if (given.size() == count) return {exact<Value>(node.graph, node.graph.constant(given.reshaped(stored.shape)))};
  require(count <= largest_written_out || given.size() <= 1, "it holds {} values, but its shape is {}", given.size(),
          to_string(stored.shape));
  Array values(given.type(), count <= largest_written_out ? stored.shape : Shape());
  for (int64_t i = 0; i < values.size() && given.size() > 0; ++i) {
    std::memcpy(values.mutable_data() + i * width, given.data() + std::min(i, given.size() - 1) * width, width);
  }
  return {exact<Value>(node.graph, expand(node.graph, node.graph.constant(values), stored.shape))};
}

Value filled(Node& node, const Shape& shape, double value) {
  const Expr element = real_constant(node.input(0).type, value);
  return node.graph.compute("", shape, [&](const Indices&) { return element; });
}

Values fill(Node& node) {
  require_rank(node.input(1), 0, "the value");
  const Shape shape = node.sizes(0);
  capacity_of(shape);
  return {expand(node.graph, node.input(1), shape)};
}

Values range_node(Node& node) {
  if (const auto counted = size_range(node.graph, node.input(0), node.input(1), node.input(2))) return {*counted};
  const Array start = node.constant(0);
  return {range(node.graph, start, node.constant(1), node.constant(2), start.type())};
}

Values one_hot_node(Node& node) {
  return {one_hot(node.graph, node.input(0), node.constant_integer(1), node.integer("axis", -1), node.input(2),
                  node.input(3), false)};
}

Value integers(Node& node, const Shape& shape, const Shape& values) {
  const DType type = node.type("out_type", DType::i32);
  for (const Extent& value : values) {
    require(integer_constant(type, value.most())->integer == value.most(), "its result does not fit {}",
            to_string(type));
  }
  return convert(node.graph, node.graph.size_list(shape, values), type);
}

Values shapes(Node& node) {
  Values outputs;
  for (const Tensor& x : node.inputs()) outputs.push_back(integers(node, {x.rank()}, x.shape));
  return outputs;
}

Values broadcast_arguments(Node& node) {
  const Shape shape = broadcast_shapes(node.graph, node.sizes(0), node.sizes(1));
  return {convert(node.graph, node.graph.size_list({std::ssize(shape)}, shape), node.input(0).type)};
}

Values variable(Node& node) {
  for (const char* name : {"container", "shared_name", "debug_name", "shape", "allowed_devices"}) node.accept(name);
  if (node.definition.op != "VarHandleOp") return {node.read_variable(node.definition)};
  Value handle;
  handle.variable = &node.definition;
  return {handle};
}

Values list_of(Values items) {
  Value list;
  list.items = std::make_shared<const Values>(std::move(items));
  return {list};
}

const Values& items_of(Node& node) {
  require(node.value(0).items != nullptr, "input 0 is not a list");
  return *node.value(0).items;
}

int64_t item_position(Node& node) {
  const int64_t position = node.constant_integer(1), count = std::ssize(items_of(node));
  require(position >= 0 && position < count, "index {} is out of range for a list of {}", position, count);
  return position;
}

const Value& written(const Value& item) {
  require(item.is_tensor(), "it reads an item of a list that was never written");
  return item;
}

Values reserve_list(Node& node) {
  node.value(0);
  const int64_t count = node.constant_integer(1);
  require(count >= 0 && count <= longest_list, "a list cannot have {} items", count);
  return list_of(Values(count));
}

Values list_from_tensor(Node& node) {
  node.value(1);
  const Tensor& x = node.input(0);
  const int64_t count = x.shape[resolve_axis(0, x.rank())];
  require(count <= longest_list, "a list cannot have {} items", count);
  Values items;
  for (int64_t i = 0; i < count; ++i) items.emplace_back(take(node.graph, x, 0, i), node.value(0).type);
  return list_of(std::move(items));
}

Values get_item(Node& node) {
  node.value(2);
  return {written(items_of(node)[item_position(node)])};
}

Values set_item(Node& node) {
  node.accept("resize_if_index_out_of_bounds");
  Values items = items_of(node);
  items[item_position(node)] = {node.input(2), node.value(2).type};
  return list_of(std::move(items));
}

Values stack_list(Node& node) {
  node.value(1);
  node.accept("num_elements");
  std::vector<Tensor> parts;
  for (const Value& item : items_of(node)) parts.push_back(written(item).tensor);
  const Tensor stacked = stack(node.graph, parts, 0);
  return {{stacked, items_of(node)[0].type}};
}

}  // namespace

Value variable_value(Node& node) {
  require(node.value(0).variable != nullptr, "input 0 is not a variable");
  return node.read_variable(*node.value(0).variable);
}

Operators source_operators() {
  return {
      {"Const", constant_node},
      {"Placeholder", [](Node&) -> Values { throw InputError("it is no input of the signature, and has no default"); }},
      {"Fill", fill},
      {"ZerosLike", [](Node& n) { return Values{filled(n, n.input(0).shape, 0)}; }},
      {"OnesLike", [](Node& n) { return Values{filled(n, n.input(0).shape, 1)}; }},
      {"Range", range_node},
      {"OneHot", one_hot_node},
      {"Shape ShapeN", shapes},
      {"Size", [](Node& n) { return Values{integers(n, {}, {size_of(n.input(0).shape)})}; }},
      {"Rank", [](Node& n) { return Values{integers(n, {}, {n.input(0).rank()})}; }},
      {"BroadcastArgs", broadcast_arguments},
      {"VarHandleOp Variable VariableV2", variable},
      {"ReadVariableOp", [](Node& n) { return Values{variable_value(n)}; }},
      {"TensorListReserve", reserve_list},
      {"TensorListFromTensor", list_from_tensor},
      {"TensorListGetItem", get_item},
      {"TensorListSetItem", set_item},
      {"TensorListStack", stack_list},
  };
}

}  // namespace nt::tensorflow
