#include "frontend/onnx/operators/sequences.hpp"

#include <algorithm>

#include "frontend/onnx/operators.hpp"
#include "graph/base/limits.hpp"
#include "graph/ops/movement.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

/// The position that an input gives among `count` items, or the last possible one if it is omitted.
int64_t sequence_position(Node& node, int input, int64_t count, int64_t last) {
  const int64_t position = node.has_input(input) ? node.constant_integer(input) : last;
  require(position >= -count && position <= last && last >= 0, "position {} is out of range for a sequence of {}",
          position, count);
  return position < 0 ? position + count : position;
}

Values sequence_at(Node& node) {
  const Values& items = node.sequence(0);
  node.value(1);
  return {items[sequence_position(node, 1, std::ssize(items), std::ssize(items) - 1)]};
}

Values sequence_insert(Node& node) {
  Values items = node.sequence(0);
  items.insert(items.begin() + sequence_position(node, 2, std::ssize(items), std::ssize(items)), node.value(1));
  return {Value::sequence(std::move(items))};
}

Values sequence_erase(Node& node) {
  Values items = node.sequence(0);
  items.erase(items.begin() + sequence_position(node, 1, std::ssize(items), std::ssize(items) - 1));
  return {Value::sequence(std::move(items))};
}

Values sequence_empty(Node& node) {
  node.accept("dtype");  // Items bring their own.
  return {Value::sequence({})};
}

Values sequence_map(Node& node) {
  const GraphDef& body = node.subgraph("body");
  const size_t count = node.sequence(0).size();
  const Values operands = node.values(0);
  std::vector<Values> columns(body.outputs.size());
  Expansion::Loop watch(node.expansion);
  for (size_t i = 0; i < count; ++i) {
    Values arguments;
    for (const Value& operand : operands) {
      require(!operand.items || operand.items->size() == count, "the sequences differ in length");
      arguments.push_back(operand.items ? (*operand.items)[i] : operand);
    }
    const Values results = node.run_subgraph(body, arguments);
    for (size_t k = 0; k < columns.size(); ++k) columns[k].push_back(results[k]);
    watch.end_trip([&](int64_t most) { return std::min(most, static_cast<int64_t>(count - i - 1)); });
  }
  Values outputs;
  for (Values& column : columns) outputs.push_back(Value::sequence(std::move(column)));
  return outputs;
}

Values split_to_sequence(Node& node) {
  const Tensor& x = node.input(0);
  const int axis = resolve_axis(node.integer("axis", 0), x.rank());
  const bool drops_axis = !node.flag("keepdims", true) && !node.has_input(1);
  Shape sizes = node.has_input(1) ? node.sizes(1) : Shape{1};
  if (!node.has_input(1) || node.input(1).rank() == 0) {
    const int64_t size = sizes[0];
    require(size > 0 && x.shape[axis] / size <= most_steps, "cannot split {} into parts of {}", x.shape[axis], size);
    sizes.assign(x.shape[axis] / size, size);
    if (x.shape[axis] % size != 0) sizes.push_back(x.shape[axis] % size);
  }
  Values items;
  for (const Tensor& piece : split(node.graph, x, axis, sizes)) {
    items.emplace_back(drops_axis ? squeeze(node.graph, piece, {axis}) : piece, node.value(0).type);
  }
  return {Value::sequence(std::move(items))};
}

Values concat_from_sequence(Node& node) {
  const Values& items = node.sequence(0);
  if (node.flag("new_axis")) return {stacked(node.graph, items, node.integer("axis"))};
  const Tensor all = concat(node.graph, tensors_of(items), node.integer("axis"));
  return {{all, items[0].type}};
}

Values has_element(Node& node) {
  return {scalar(node.graph, DType::boolean, node.has_input(0) && node.value(0).exists())};
}

}  // namespace

std::vector<Tensor> tensors_of(const Values& values) {
  require(!values.empty(), "there is no element to take a shape from: a sequence is empty, or a loop never runs");
  std::vector<Tensor> tensors;
  for (const Value& value : values) {
    require(!value.items, "a sequence is given where a tensor is needed");
    tensors.push_back(value.tensor);
  }
  return tensors;
}

Value stacked(Graph& graph, const Values& values, int64_t axis) {
  const Tensor all = stack(graph, tensors_of(values), axis);
  return {all, values[0].type};
}

Value scalar(Graph& graph, DType type, int64_t value) {
  return {graph.constant(Array::of_integers(type, {}, {value})), type};
}

Operators sequence_operators() {
  constexpr std::string_view position = "constant position";
  constexpr std::string_view plain = "on plain tensors and sequences";
  return {
      {"SequenceEmpty", sequence_empty},
      {"SequenceConstruct", [](Node& n) { return Values{Value::sequence(n.values(0))}; }},
      {"SequenceLength", [](Node& n) { return Values{scalar(n.graph, DType::i64, std::ssize(n.sequence(0)))}; }},
      {"SequenceAt", sequence_at, position},
      {"SequenceInsert", sequence_insert, position},
      {"SequenceErase", sequence_erase, position},
      {"SequenceMap", sequence_map},
      {"SplitToSequence", split_to_sequence, "constant sizes"},
      {"ConcatFromSequence", concat_from_sequence},
      {"OptionalHasElement", has_element, plain},
      {"OptionalGetElement", [](Node& n) { return Values{n.value(0)}; }, plain},
  };
}

}  // namespace nt::onnx
