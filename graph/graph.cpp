#include "graph/graph.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "graph/base/error.hpp"
#include "graph/base/limits.hpp"
#include "graph/expr/interpreter.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/expr/sizes.hpp"

namespace nt {
namespace {

/// Shape arithmetic is asked for again and again, and is far smaller than this. Weights are asked for once.
constexpr int64_t largest_kept_value = 4096;
/// Larger values are kept for a while: a loop that carries one would otherwise start over at every trip.
constexpr int64_t recent_value_bytes = 16 << 20;

/// NumPy's limit. The passes take time that grows faster than the rank.
constexpr size_t largest_rank = 64;

void check_bounds(const Shape& shape) {
  if (shape.size() > largest_rank) {
    throw InputError(fmt::format("a tensor has {} dimensions, and the limit is {}", shape.size(), largest_rank));
  }
  capacity_of(shape);
}

/// Whether the stage reads a tensor of its own size element by element, in order.
bool is_reshape(const Stage& stage) {
  const ExprNode& body = *stage.body;
  if (body.op != Op::load || element_count(body.tensor.shape) != element_count(stage.tensor.shape)) return false;
  for (size_t d = 0; d < body.indices.size(); ++d) {
    if (!body.indices[d].within(body.tensor.shape[d])) return false;
  }
  return flatten(body.indices, body.tensor.shape) == flatten(to_indices(stage.axes), stage.tensor.shape);
}

/// Interprets the stages that `wanted` depends on, freeing each value after its last use. `known` gives the values
/// that need no computing, and `computed` hears of the others.
std::vector<Array> evaluate(const Graph& graph, const std::vector<int>& wanted, const Resizer* resize,
                            const std::function<std::optional<Array>(int)>& known,
                            const std::function<void(int, const Array&)>& computed) {
  struct Entry {
    std::optional<Array> value;
    std::vector<int> sources;
    int uses = 0;
  };
  std::map<int, Entry> entries;
  for (std::vector<int> pending = wanted; !pending.empty();) {
    const int id = pending.back();
    pending.pop_back();
    Entry& entry = entries[id];
    if (entry.uses++ > 0 || (entry.value = known(id))) continue;
    if (const Tensor& tensor = graph.tensor(id); graph.is_constant(tensor)) require_writable_constant(tensor.shape);
    entry.sources = loaded_tensors(graph.stage(id)->body);
    pending.insert(pending.end(), entry.sources.begin(), entry.sources.end());
  }
  const auto source = [&](int id) -> const Array& { return *entries.at(id).value; };
  for (auto& [id, entry] : entries) {
    if (entry.value) continue;
    const Stage stage = resize != nullptr ? (*resize)(*graph.stage(id)) : *graph.stage(id);
    entry.value =
        is_reshape(stage) ? source(stage.body->tensor.id).reshaped(stage.tensor.shape) : interpret(stage, source);
    computed(id, *entry.value);
    for (const int used : entry.sources) {
      if (--entries.at(used).uses == 0) entries.at(used).value.reset();
    }
  }
  std::vector<Array> values;
  for (const int id : wanted) values.push_back(source(id));
  return values;
}

std::vector<Port> without_states(const std::vector<Port>& ports, const std::vector<State>& states,
                                 size_t State::* side) {
  std::vector<Port> rest;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (std::ranges::count(states, i, side) == 0) rest.push_back(ports[i]);
  }
  return rest;
}

}  // namespace

Tensor Graph::input(std::string name, DType type, Shape shape) {
  inputs_.push_back({std::move(name), storage(type, std::move(shape))});
  return inputs_.back().tensor;
}

Tensor Graph::storage(DType type, Shape shape) {
  check_bounds(shape);
  nodes_.push_back({.stage = {.tensor = {size(), type, std::move(shape)}}});
  return nodes_.back().stage.tensor;
}

Tensor Graph::constant(Array value) {
  check_bounds(value.shape());
  const Tensor tensor{size(), value.type(), value.shape()};
  nodes_.push_back({.stage = {.tensor = tensor}, .constant = true, .value = std::move(value)});
  return tensor;
}

Tensor Graph::compute(std::string label, const Shape& shape, const ElementFunction& element) {
  check_bounds(shape);
  Stage stage = make_stage(0, shape, element);
  stage.tensor.id = size();  // Only now, as `element` may add constants.
  if (is_empty(shape)) {
    if (!varies(shape)) return constant(Array(stage.tensor.type, shape));
    stage.body = real_constant(stage.tensor.type, 0);
  }
  const bool constant = std::ranges::all_of(loaded_tensors(stage.body), [&](int id) { return nodes_[id].constant; }) &&
                        !varies(shape) && !depends_on_sizes(stage.body);
  if (std::vector<Expr> elements = constant ? std::vector<Expr>() : elements_of(stage); !elements.empty()) {
    return add_elements(shape, std::move(elements));
  }
  nodes_.push_back(
      {.stage = std::move(stage), .label = std::move(label), .constant = constant, .region = control.region});
  return nodes_.back().stage.tensor;
}

void Graph::output(std::string name, const Tensor& tensor) { outputs_.push_back({std::move(name), tensor}); }

void Graph::check(const std::string& label, const Tensor& condition) {
  if (is_empty(condition.shape)) return;
  // Two tasks, so that the tuner can run each on data of its own making: the first never fails, and the second takes
  // nothing but an index.
  const Tensor failed = compute("verdict " + to_string(condition.shape), {}, [&](const Indices&) {
    const std::vector<Var> axes = fresh_vars(condition.shape);
    const Expr is_false = apply(Op::bit_not, {load(condition, to_indices(axes))});
    return cast(DType::i64, reduce(Reducer::max, axes, cast(DType::f32, is_false)));
  });
  if (is_constant(failed)) {
    if (value(failed).integer(0) != 0) throw InputError("it fails, whatever the inputs' values");
    return;
  }
  // Tasks of one definition share a name, so each label gets a value of its own.
  const int64_t number = std::ranges::find(check_labels_, label) - check_labels_.begin();
  if (number == std::ssize(check_labels_)) check_labels_.push_back(label);
  const int gate = keep(label, {}, [&](const Indices&) { return index_value(lookup(load(failed, {}), 1) + number); });
  std::vector<Action>& checks = control.regions[control.region].checks;
  checks.insert(checks.end(), {failed.id, gate});
}

Array Graph::value(const Tensor& tensor) const {
  ensure(is_constant(tensor), "the value of a tensor that is not constant is asked for");
  const auto keep = [&](int id, const Array& value) {
    if (value.byte_count() > recent_value_bytes / 4) return;
    nodes_[id].value = value;
    if (value.size() <= largest_kept_value) return;
    recent_.emplace_back(id, value.byte_count());
    for (recent_bytes_ += recent_.back().second; recent_bytes_ > recent_value_bytes; recent_.pop_front()) {
      recent_bytes_ -= recent_.front().second;
      nodes_[recent_.front().first].value.reset();
    }
  };
  return evaluate(*this, {tensor.id}, nullptr, [&](int id) { return nodes_[id].value; }, keep)[0];
}

std::vector<Port> given_inputs(const Graph& graph) {
  return without_states(graph.inputs(), graph.states, &State::input);
}
std::vector<Port> given_outputs(const Graph& graph) {
  return without_states(graph.outputs(), graph.states, &State::output);
}

std::vector<Array> interpret(const Graph& graph, const std::vector<Array>& inputs) {
  ensure(inputs.size() == graph.inputs().size(), "a graph is given the wrong number of inputs");
  ensure(graph.control.operations.empty(), "the interpreter is given a graph with more than stages");
  std::map<int, Array> fed;
  for (size_t i = 0; i < inputs.size(); ++i) fed[graph.inputs()[i].tensor.id] = inputs[i];
  std::map<const Polynomial*, int64_t> sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = graph.inputs()[i].tensor.shape;
    for (size_t d = 0; d < shape.size(); ++d) {
      if (shape[d].varies()) sizes[shape[d].formula()] = inputs[i].shape().at(d);
    }
  }
  const Resizer resize([&](const Dimension& dimension) { return sizes.at(Extent(dimension).formula()); });
  std::vector<int> wanted;
  for (const Port& port : graph.outputs()) wanted.push_back(port.tensor.id);
  for (const Action& check : graph.control.regions[0].checks) wanted.push_back(std::get<int>(check));
  const auto known = [&](int id) -> std::optional<Array> {
    if (graph.stage(id) != nullptr) return std::nullopt;
    return fed.contains(id) ? fed[id] : graph.value(graph.tensor(id));
  };
  std::vector<Array> values =
      evaluate(graph, wanted, sizes.empty() ? nullptr : &resize, known, [](int, const Array&) {});
  values.resize(graph.outputs().size());
  return values;
}

}  // namespace nt
