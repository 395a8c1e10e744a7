// Branches, loops and sequences. All are resolved at import, so none of them is left in the graph.
#include <algorithm>

#include "frontend/onnx/operators.hpp"
#include "frontend/onnx/order.hpp"
#include "graph/base/limits.hpp"
#include "graph/ops/movement.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

Values if_node(Node& node) {
  const GraphDef& then_branch = node.subgraph("then_branch");
  const GraphDef& else_branch = node.subgraph("else_branch");
  return node.run_subgraph(node.constant_integer(0) != 0 ? then_branch : else_branch, {});
}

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

/// Runs one trip of a Loop's body.
Values run_trip(Node& node, const GraphDef& body, int64_t trip, const Values& carried) {
  return node.run_subgraph(
      body, joined({scalar(node.graph, DType::i64, trip), scalar(node.graph, DType::boolean, 1)}, carried));
}

bool goes_on(const Graph& graph, const Values& results) {
  const Array condition = require_constant(graph, tensors_of({results[0]})[0], "the loop's condition");
  require(condition.size() == 1, "the loop's condition must hold one value");
  return condition.real(0) != 0;
}

/// How many trips a Loop makes from trip `next` on, up to `most`. It imports only what the condition depends on.
int64_t count_trips(Node& node, const GraphDef& body, Values carried, int64_t next, int64_t most) {
  GraphDef counter = body;
  counter.outputs.resize(1);
  std::vector<size_t> needed;  // Positions in `carried`, in the order of the counter's further outputs.
  Order order;
  for (size_t known = 0; known < counter.outputs.size();) {
    known = counter.outputs.size();
    order = order_nodes(counter, counter.outputs);
    for (size_t k = 0; k < carried.size(); ++k) {
      if (!order.used.contains(body.inputs[2 + k].name) || std::ranges::count(needed, k) > 0) continue;
      needed.push_back(k);
    }
    for (size_t n = known - 1; n < needed.size(); ++n) counter.outputs.push_back(body.outputs[1 + needed[n]]);
  }
  if (needed.empty() && !order.used.contains(body.inputs[0].name)) return most;  // The condition never changes.
  for (int64_t made = 1; made < most; ++made) {
    const Values results = run_trip(node, counter, next + made - 1, carried);
    if (!goes_on(node.graph, results)) return made;
    for (size_t n = 0; n < needed.size(); ++n) carried[needed[n]] = results[1 + n];
  }
  return most;
}

Values loop(Node& node) {
  const GraphDef& body = node.subgraph("body");
  const int64_t trips = node.has_input(0) ? node.constant_integer(0) : INT64_MAX;
  bool going = !node.has_input(1) || node.constant_integer(1) != 0;
  Values carried = node.values(2);
  const int64_t first_scan = 1 + std::ssize(carried);
  require(body.outputs.size() >= first_scan, "the body has too few outputs");
  std::vector<Values> scans(body.outputs.size() - first_scan);
  Expansion::Loop watch(node.expansion);
  for (int64_t trip = 0; going && trip < trips; ++trip) {
    require_unrollable(trip + 1);
    const Values results = run_trip(node, body, trip, carried);
    if (node.has_input(1) || trip + 1 < trips) {
      going = goes_on(node.graph, results);
      require(going || node.has_input(1),
              "the loop has no first condition, and its body gives a false one: runtimes disagree on whether it stops");
    }
    carried = part(results, 1, first_scan);
    for (size_t k = 0; k < scans.size(); ++k) scans[k].push_back(results[first_scan + k]);
    watch.end_trip([&](int64_t most) {
      return going ? count_trips(node, body, carried, trip + 1, std::min(most, trips - trip - 1)) : 0;
    });
  }
  for (const Values& scan : scans) carried.push_back(stacked(node.graph, scan, 0));
  return carried;
}

Values scan_node(Node& node) {
  require(node.opset >= 9, "the batched Scan of operator set 8 is not supported");
  const GraphDef& body = node.subgraph("body");
  const int64_t scanned = node.integer("num_scan_inputs");
  require(scanned > 0 && scanned <= node.input_count(), "num_scan_inputs is out of range");
  const int states = node.input_count() - static_cast<int>(scanned);
  require(body.outputs.size() >= states, "the body has too few outputs");
  std::vector<Values> scans(body.outputs.size() - states);
  const auto list = [&](std::string_view name, size_t count) {
    const std::vector<int64_t> values = node.integers(name, std::vector<int64_t>(count, 0));
    require(values.size() == count, "{} must have {} entries", name, count);
    return values;
  };
  const Axes input_axes = list("scan_input_axes", scanned);
  const std::vector<int64_t> backwards = list("scan_input_directions", scanned);
  const auto length = [&](int k) {
    return int64_t{node.input(states + k).shape[resolve_axis(input_axes[k], node.input(states + k).rank())]};
  };
  require(length(0) <= most_steps, "the scan has over {} steps, which is too many to unroll", most_steps);

  Values carried = part(node.values(0), 0, states);
  Expansion::Loop watch(node.expansion);
  for (int64_t step = 0; step < length(0); ++step) {
    for (int k = 0; k < scanned; ++k) {
      require(length(k) == length(0), "the scanned inputs differ in length");
      const Tensor item = take(node.graph, node.input(states + k), input_axes[k], backwards[k] != 0 ? -1 - step : step);
      carried.emplace_back(item, node.value(states + k).type);
    }
    const Values results = node.run_subgraph(body, carried);
    carried = part(results, 0, states);
    for (size_t k = 0; k < scans.size(); ++k) scans[k].push_back(results[states + k]);
    watch.end_trip([&](int64_t most) { return std::min<int64_t>(most, length(0) - step - 1); });
  }
  const Axes output_axes = list("scan_output_axes", scans.size());
  const std::vector<int64_t> prepended = list("scan_output_directions", scans.size());
  for (size_t k = 0; k < scans.size(); ++k) {
    if (prepended[k] != 0) std::ranges::reverse(scans[k]);
    carried.push_back(stacked(node.graph, scans[k], output_axes[k]));
  }
  return carried;
}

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

Operators control_operators() {
  constexpr std::string_view position = "constant position";
  constexpr std::string_view plain = "on plain tensors and sequences";
  return {
      {"If", if_node, "constant condition"},
      {"Loop", loop, "constant trip count and condition; unrolled"},
      {"Scan", scan_node, "from operator set 9; unrolled"},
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
