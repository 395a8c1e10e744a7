// Branches and loops. One that is decided at import is expanded there, and any other is left to each run.
#include "graph/ops/control.hpp"

#include <algorithm>

#include "frontend/onnx/operators.hpp"
#include "frontend/onnx/operators/sequences.hpp"
#include "frontend/onnx/order.hpp"
#include "graph/ops/counts.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

/// A Scan of this many steps is unrolled, as a loop would have more kernels.
constexpr int64_t most_unrolled_steps = 2;

std::vector<Tensor> passed_on(const Values& values) {
  std::vector<Tensor> tensors;
  for (const Value& value : values) {
    require(!value.items, "a sequence cannot pass through a branch or a loop that is decided at run time");
    require(!value.four_bits,
            "a tensor of four bits cannot pass through a branch or a loop that is decided at run time");
    tensors.push_back(value.tensor);
  }
  return tensors;
}

/// The tensors, as the model sees the values that they stand for.
Values seen_as(const std::vector<Tensor>& tensors, const Values& like) {
  Values values;
  for (size_t k = 0; k < tensors.size(); ++k) values.emplace_back(tensors[k], like[k].type);
  return values;
}

Values if_node(Node& node) {
  Graph& graph = node.graph;
  const GraphDef& then_branch = node.subgraph("then_branch");
  const GraphDef& else_branch = node.subgraph("else_branch");
  const Tensor& condition = node.input(0);
  if (graph.is_constant(condition))
    return node.run_subgraph(node.constant_integer(0) != 0 ? then_branch : else_branch, {});
  Values latest;
  const auto arm = [&](const GraphDef& body) -> Arm {
    return [&] { return passed_on(latest = node.run_subgraph(body, {})); };
  };
  try {
    const std::vector<Tensor> results = branch(graph, condition, arm(then_branch), arm(else_branch));
    return seen_as(results, latest);
  } catch (const TooLarge&) {
    throw;
  } catch (const InputError& error) {
    const std::vector<std::string> inputs = inputs_among(graph, reach_of(graph, {{condition.id}}));
    const std::string way_out = inputs.empty() ? "give the sizes that decide it ranges which always lead to it"
                                               : fmt::format("fix the input {} with --value", list_in_words(inputs));
    throw InputError(fmt::format("{}\n  both branches are compiled; if you need only one, {}", error.what(), way_out));
  }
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
    if (!node.graph.is_constant(tensors_of({results[0]})[0]) || !goes_on(node.graph, results)) return made;
    for (size_t n = 0; n < needed.size(); ++n) carried[needed[n]] = results[1 + n];
  }
  return most;
}

/// Nothing if only a run can tell whether some trip is the last.
std::optional<Values> unrolled_loop(Node& node, const GraphDef& body) {
  const int64_t trips = node.has_input(0) ? node.constant_integer(0) : INT64_MAX;
  bool going = !node.has_input(1) || node.constant_integer(1) != 0;
  Values carried = node.values(2);
  const int64_t first_scan = 1 + std::ssize(carried);
  std::vector<Values> scans(body.outputs.size() - first_scan);
  Expansion::Loop watch(node.expansion);
  if (!scans.empty() && (!going || trips <= 0)) return std::nullopt;  // Only the body can tell their shapes.
  for (int64_t trip = 0; going && trip < trips; ++trip) {
    require_unrollable(trip + 1);
    const Values results = run_trip(node, body, trip, carried);
    if (node.has_input(1) || trip + 1 < trips) {
      if (!node.graph.is_constant(tensors_of({results[0]})[0])) return std::nullopt;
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

/// Whether the body hands on the condition that it is given, or a constant true one, as a counted loop's does.
bool never_stops(Node& node, const GraphDef& body) {
  GraphDef condition = body;
  condition.outputs.resize(1);
  const Order order = order_nodes(condition, condition.outputs);
  const auto changes = [&](const PortDef& input) {
    return &input != &body.inputs[1] && order.used.contains(input.name);
  };
  if (std::ranges::any_of(body.inputs, changes)) return false;
  const Values results = run_trip(node, condition, 0, node.values(2));
  return node.graph.is_constant(tensors_of(results)[0]) && goes_on(node.graph, results);
}

Values running_loop(Node& node, const GraphDef& body) {
  Graph& graph = node.graph;
  const Values first = node.values(2);
  const Value yes = scalar(graph, DType::boolean, 1);
  const int64_t first_scan = 1 + std::ssize(first);
  LoopStart start{.carried = passed_on(first), .scans = body.outputs.size() > first_scan};
  Expr limit;  // Unless it is a size.
  if (node.has_input(0)) {
    limit = integer_elements(graph, reshape(graph, node.input(0), {})).front();
    if (const std::optional<Extent> trips = formula_of(limit)) {
      start.trips = larger(trips->varies() ? *trips : Extent(std::clamp<int64_t>(*trips, 0, max_elements)), 0);
      limit = {};
    } else if (has_bound(graph, limit)) {
      start.trips = count_of(graph, std::exchange(limit, {}));
    }
  }
  const auto within_limit = [&](const Tensor& condition, const Extent& made) {
    return graph.compute("", {}, [&](const Indices&) {
      const Expr holds = cast(DType::boolean, load(reshape(graph, condition, {}), {}));
      return limit ? both(holds, less(index_value(made), limit)) : holds;
    });
  };
  const Tensor condition = node.optional_input(1).value_or(yes.tensor);
  const bool starts = graph.is_constant(condition) && goes_on(graph, {condition});
  if (!start.trips || !starts || !never_stops(node, body)) start.goes_on = within_limit(condition, 0);
  Values latest;
  const Trip all = run_loop(graph, start, [&](const Extent& trip, const std::vector<Tensor>& carried) {
    const Value number(graph.size_list({}, {trip}), DType::i64);
    latest = node.run_subgraph(body, joined({number, yes}, seen_as(carried, first)));
    const std::vector<Tensor> results = passed_on(latest);
    Trip next{part(results, 1, first_scan), part(results, first_scan, std::ssize(results))};
    if (!start.goes_on) return next;
    next.goes_on = within_limit(results[0], trip + 1);
    if (node.has_input(1)) return next;
    graph.check("check that a loop with no first condition never gives a false one",
                map(graph, "", results[0], within_limit(yes.tensor, trip + 1), [&](const Expr& own, const Expr& more) {
                  return either(
                      cast(DType::boolean, own),
                      unary(Op::bit_not, start.trips ? less(index_value(trip + 1), index_value(*start.trips)) : more));
                }));
    return next;
  });
  return seen_as(joined(all.carried, all.scanned), part(latest, 1, std::ssize(latest)));
}

Values loop(Node& node) {
  const GraphDef& body = node.subgraph("body");
  require(body.inputs.size() >= 2 && body.outputs.size() >= std::max(1, node.input_count() - 1),
          "the body has too few inputs or outputs");
  const auto is_known = [&](int position) {
    return !node.has_input(position) || node.graph.is_constant(node.input(position));
  };
  const std::optional<Values> unrolled = is_known(0) && is_known(1) ? unrolled_loop(node, body) : std::nullopt;
  return unrolled ? *unrolled : running_loop(node, body);
}

/// Moves the first axis to another place.
Tensor with_first_at(Graph& graph, const Tensor& x, int64_t axis) {
  Axes order = axis_range(1, x.rank());
  order.insert(order.begin() + resolve_axis(axis, x.rank()), 0);
  return transpose(graph, x, order);
}

/// An input of a Scan, of which each step gets a slice.
struct Scanned {
  Value whole;
  int64_t axis = 0;
  bool backwards = false;
};

/// Takes each MatMul of a slice with a matrix that no step changes out of the body, and makes its product with the
/// whole input one more scanned input. One large product is several times quicker than a small one in each step.
void hoist_products(Node& node, GraphDef& body, std::vector<Scanned>& scanned) {
  const size_t states = body.inputs.size() - scanned.size();
  for (size_t number = 0; number < body.nodes.size(); ++number) {
    const NodeDef product = body.nodes[number];
    if (product.op != "MatMul" || product.inputs.size() != 2 || product.outputs.size() != 1) continue;
    const size_t port = std::ranges::find(body.inputs, product.inputs[0], &PortDef::name) - body.inputs.begin();
    if (port < states || port == body.inputs.size()) continue;
    GraphDef factor = body;
    factor.outputs = {{product.inputs[1]}};
    const Order order = order_nodes(factor, factor.outputs);
    const auto changes = [&](const PortDef& input) { return order.used.contains(input.name); };
    const auto is_constant = [](const NodeDef* source) { return source->op == "Constant"; };
    if (std::ranges::any_of(body.inputs, changes) || !std::ranges::all_of(order.nodes, is_constant)) continue;
    factor.inputs.clear();
    const Value weights = node.run_subgraph(factor, {})[0];
    const auto [whole, axis, backwards] = scanned[port - states];
    if (weights.four_bits || weights.tensor.rank() != 2 || axis + 1 == whole.tensor.rank()) continue;
    scanned.push_back({{matmul(node.graph, whole.tensor, weights.tensor), whole.type}, axis, backwards});
    body.inputs.push_back({product.outputs[0]});
    body.nodes.erase(body.nodes.begin() + static_cast<int64_t>(number--));
  }
}

Values scan_node(Node& node) {
  Graph& graph = node.graph;
  require(node.opset >= 9, "the batched Scan of operator set 8 is not supported");
  GraphDef body = node.subgraph("body");
  const int64_t scanned = node.integer("num_scan_inputs");
  require(scanned > 0 && scanned <= node.input_count(), "num_scan_inputs is out of range");
  const int states = node.input_count() - static_cast<int>(scanned);
  require(body.outputs.size() >= states, "the body has too few outputs");
  const auto list = [&](std::string_view name, size_t count) {
    const std::vector<int64_t> values = node.integers(name, std::vector<int64_t>(count, 0));
    require(values.size() == count, "{} must have {} entries", name, count);
    return values;
  };
  const Values inputs = node.values(0), first = part(inputs, 0, states);
  const std::vector<int64_t> backwards = list("scan_input_directions", scanned);
  Axes axes = list("scan_input_axes", scanned);
  for (int k = 0; k < scanned; ++k) axes[k] = resolve_axis(axes[k], node.input(states + k).rank());
  const Extent length = node.input(states).shape[axes[0]];
  for (int k = 0; k < scanned; ++k) {
    require(graph.require_equal(node.input(states + k).shape[axes[k]], length).has_value(),
            "the scanned inputs differ in length");
  }

  require(body.inputs.size() == inputs.size(), "its subgraph takes {} inputs, not {}", body.inputs.size(),
          inputs.size());
  std::vector<Scanned> sources;
  for (int k = 0; k < scanned; ++k) sources.push_back({inputs[states + k], axes[k], backwards[k] != 0});
  hoist_products(node, body, sources);

  Values latest;
  const auto step = [&](const Extent& trip, const std::vector<Tensor>& carried) {
    Values arguments = seen_as(carried, first);
    for (const Scanned& source : sources) {
      const Tensor& all = source.whole.tensor;
      const Shape shape = joined(part(all.shape, 0, source.axis), part(all.shape, source.axis + 1, all.rank()));
      const Tensor item = view(graph, all, shape, [&](Indices i) {
        i.insert(i.begin() + source.axis, source.backwards ? length - 1 - trip : trip);
        return i;
      });
      arguments.emplace_back(item, source.whole.type);
    }
    const std::vector<Tensor> results = passed_on(latest = node.run_subgraph(body, arguments));
    return Trip{part(results, 0, states), part(results, states, std::ssize(results))};
  };
  Trip all{passed_on(first)};
  if (length.varies() || length == 0 || length > most_unrolled_steps) {
    all = run_loop(graph, {.trips = length, .carried = all.carried}, step);
  } else {
    std::vector<std::vector<Tensor>> items(body.outputs.size() - states);
    for (int64_t trip = 0; trip < length; ++trip) {
      all = step(trip, all.carried);
      for (size_t k = 0; k < items.size(); ++k) items[k].push_back(all.scanned[k]);
    }
    for (size_t k = 0; k < items.size(); ++k) all.scanned[k] = stack(graph, items[k], 0);
  }
  const Axes output_axes = list("scan_output_axes", all.scanned.size());
  const std::vector<int64_t> prepended = list("scan_output_directions", all.scanned.size());
  for (size_t k = 0; k < all.scanned.size(); ++k) {
    const Tensor ordered =
        prepended[k] != 0 ? slice(graph, all.scanned[k], {{0, -1, -max_elements, -1}}) : all.scanned[k];
    all.scanned[k] = with_first_at(graph, ordered, output_axes[k]);
  }
  return seen_as(joined(all.carried, all.scanned), latest);
}

}  // namespace

Operators control_operators() {
  constexpr std::string_view sequences = "sequences only if it is decided when compiling";
  return {
      {"If", if_node, sequences},
      {"Loop", loop, sequences},
      {"Scan", scan_node, "from operator set 9"},
  };
}

}  // namespace nt::onnx
