#include "frontend/tensorflow/walker.hpp"

#include <algorithm>
#include <unordered_map>

#include "graph/base/limits.hpp"

namespace nt::tensorflow {
namespace {

using ops::require;

constexpr std::string_view passing[] = {"Identity", "IdentityN",     "StopGradient", "PreventGradient",
                                        "Snapshot", "CheckNumerics", "EnsureShape",  "PlaceholderWithDefault"};
constexpr std::string_view branching[] = {"NoOp",
                                          "Assert",
                                          "Switch",
                                          "Merge",
                                          "If",
                                          "StatelessIf",
                                          "Case",
                                          "StatelessCase",
                                          "While",
                                          "StatelessWhile",
                                          "PartitionedCall",
                                          "StatefulPartitionedCall"};

bool is_control(std::string_view op) { return std::ranges::count(passing, op) + std::ranges::count(branching, op) > 0; }

bool writes_a_variable(std::string_view op) {
  return op.starts_with("Assign") || op.starts_with("ResourceScatter") || op.starts_with("ResourceApply") ||
         op.starts_with("Apply") || op.ends_with("SliceAssign") || (op.starts_with("Scatter") && op != "ScatterNd") ||
         op.starts_with("Rng");
}

/// Where a reference in a function points among all of a node's outputs. Most operators have one group of them.
int64_t output_position(const NodeDef& node, const Reference& reference) {
  static const std::map<std::string_view, int> later_groups{
      {"output_true", 1},    {"value_index", 1},     {"indices", 1},         {"batch_mean", 1},
      {"batch_variance", 2}, {"reserve_space_1", 3}, {"reserve_space_2", 4}, {"reserve_space_3", 5}};
  const bool has_groups =
      node.op == "Switch" || node.op == "Merge" || node.op.starts_with("TopK") || node.op.starts_with("FusedBatchNorm");
  const auto found = later_groups.find(reference.group);
  return has_groups && found != later_groups.end() ? found->second : reference.index;
}

const std::string& callee(Node& node, std::string_view attribute) {
  return node.attribute(attribute, Attribute::Kind::function).texts[0];
}

bool is_true(Node& node, int position) {
  require(node.input(position).rank() == 0, "its condition must be a scalar");
  return node.constant(position).real(0) != 0;
}

/// The names of the nodes and arguments that running these nodes of a body reaches.
std::set<std::string> reached_from(const Body& body, std::vector<std::string> pending) {
  std::set<std::string> reached;
  while (!pending.empty()) {
    const auto [name, is_new] = reached.insert(std::move(pending.back()));
    pending.pop_back();
    const NodeDef* node = is_new ? body.find(*name) : nullptr;
    if (!node) continue;
    for (const Reference& input : node->inputs) pending.push_back(input.node);
    pending.insert(pending.end(), node->controls.begin(), node->controls.end());
  }
  return reached;
}

/// What a call of the function starts from.
std::vector<std::string> roots_of(const Function& function) {
  std::vector<std::string> roots = function.effects;
  for (const Reference& result : function.results) roots.push_back(result.node);
  return roots;
}

std::vector<std::string> callees_in(const Model& model, const std::string& name) {
  const Function& function = model.functions.find(name)->second;
  std::vector<std::string> callees;
  for (const std::string& reached : reached_from(function.body, roots_of(function))) {
    const NodeDef* node = function.body.find(reached);
    if (!node) continue;
    const auto named = node->attributes.find("f");
    const bool names_one =
        node->op.ends_with("PartitionedCall") && named != node->attributes.end() && !named->second.texts.empty();
    const std::string& called = names_one ? named->second.texts[0] : node->op;
    callees.push_back(model.functions.contains(called) ? called : "");
  }
  return callees;
}

Value dead_value() {
  Value value;
  value.dead = true;
  return value;
}

}  // namespace

/// One run of the main graph, or one call of a function.
class Walker::Frame {
 public:
  Frame(Walker& walker, const Body& body, const Feeds& feeds) : walker_(walker), body_(body), feeds_(feeds) {}

  Result walk(const std::vector<Reference>& wanted, const std::vector<std::string>& effects) {
    Result result;
    Values writers;
    for (const Reference& reference : wanted) {
      if (!feeds_.contains(reference)) reach(body_.find(reference.node));
      result.outputs.push_back(value_of(reference));
    }
    for (const std::string& name : effects) {
      reach(control_node(name));
      if (const Value status = status_of(name); status.problem && status.problem->writes) writers.push_back(status);
    }
    result.status = walker_.join(writers);
    return result;
  }

 private:
  const NodeDef* control_node(const std::string& name) const {
    return feeds_.contains({name}) ? nullptr : body_.find(name);
  }

  /// Depth first, with a stack of its own, since a chain of nodes may be longer than the thread's stack allows.
  void reach(const NodeDef* root) {
    for (std::vector<const NodeDef*> pending{root}; !pending.empty();) {
      const NodeDef* node = pending.back();
      if (!node || results_[node]) {
        pending.pop_back();
      } else if (!entered_.insert(node).second) {
        Values inputs, controls;
        for (const Reference& input : node->inputs) inputs.push_back(value_of(input));
        for (const std::string& name : node->controls) controls.push_back(status_of(name));
        Result result = run(*node, std::move(inputs), controls);
        results_[node] = std::move(result);
      } else {
        const auto add = [&](const NodeDef* source) {
          if (!entered_.contains(source)) pending.push_back(source);
        };
        for (const std::string& name : node->controls) add(control_node(name));
        for (auto input = node->inputs.rbegin(); input != node->inputs.rend(); ++input) {
          if (!feeds_.contains(*input)) add(body_.find(input->node));
        }
      }
    }
  }

  Result run(const NodeDef& node, Values inputs, const Values& controls) {
    if (node.op == "Assert" && !inputs.empty() && inputs[0].problem) {
      if (const NodeDef* source = body_.find(node.inputs[0].node);
          source && source->op == "Switch" && source->inputs.size() == 2) {
        walker_.assert_behind_switch(node, value_of(source->inputs[0]), value_of(source->inputs[1]),
                                     output_position(*source, node.inputs[0]) == 1);
        return {};
      }
    }
    Result result = walker_.run(node, std::move(inputs), controls);
    // These two run for their own sake, even if nothing needs a result of theirs.
    if (node.op == "Assert" || node.op == "CheckNumerics") walker_.note_check(result.status);
    return result;
  }

  Value status_of(const std::string& name) {
    const NodeDef* node = control_node(name);
    return node && results_[node] ? results_[node]->status : Value();
  }

  Value value_of(const Reference& reference) {
    if (const auto fed = feeds_.find(reference); fed != feeds_.end()) return fed->second;
    const NodeDef* node = body_.find(reference.node);
    if (!node)
      return walker_.failure(fmt::format("the node \"{}\" is missing, though another reads it", reference.node));
    const std::optional<Result>& result = results_[node];
    if (!result) return walker_.failure(describe(*node) + " depends on itself");
    if (result->status.dead || result->status.problem) return result->status;
    const int64_t position = output_position(*node, reference);
    if (position < std::ssize(result->outputs)) return result->outputs[position];
    return walker_.failure(
        fmt::format("{}: its output {} does not exist, or is not supported", describe(*node), position));
  }

  Walker& walker_;
  const Body& body_;
  const Feeds& feeds_;
  std::set<const NodeDef*> entered_;
  std::unordered_map<const NodeDef*, std::optional<Result>> results_;
};

std::vector<std::string_view> control_operators() {
  std::vector<std::string_view> names(std::begin(passing), std::end(passing));
  names.insert(names.end(), std::begin(branching), std::end(branching));
  return names;
}

Values Walker::walk(const Feeds& feeds, const std::vector<Reference>& wanted, const std::vector<std::string>& effects) {
  return Frame(*this, model_.graph, feeds).walk(wanted, effects).outputs;
}

Value Walker::failure(std::string message) { return join({}, {.message = std::move(message)}); }

Value Walker::join(const Values& values, Problem own) {
  for (const Value& value : values) {
    if (!value.problem || std::ranges::count(own.causes, value.problem) > 0) continue;
    own.causes.push_back(value.problem);
    own.writes = own.writes || value.problem->writes;
  }
  Value joined;
  if (own.unsupported || !own.message.empty() || own.causes.size() > 1) {
    joined.problem = &problems_.emplace_back(std::move(own));
  } else if (!own.causes.empty()) {
    joined.problem = own.causes[0];
  }
  return joined;
}

Walker::Result Walker::run(const NodeDef& node, Values inputs, const Values& controls) {
  expansion_.add(1);
  const auto dead = std::ranges::count_if(inputs, &Value::dead);
  const bool is_merge = node.op == "Merge";
  if (is_merge ? dead == std::ssize(inputs) : dead > 0 || std::ranges::any_of(controls, &Value::dead)) {
    return {{}, dead_value()};
  }
  // A function may not need all its arguments, so their problems go in with them.
  const bool is_call = model_.functions.contains(node.op) || node.op.ends_with("PartitionedCall");
  const bool is_branch = node.op.ends_with("If") || node.op.ends_with("Case");
  const bool is_known = is_control(node.op) || model_.functions.contains(node.op) || operators_.knows(node.op);
  Values blocking = inputs;
  if (is_known && (is_call || node.op == "IdentityN" || node.op.ends_with("While"))) blocking.clear();
  // What an Assert would print does not matter.
  if (is_known && (is_branch || node.op == "Assert")) blocking.resize(std::min<size_t>(blocking.size(), 1));
  for (const Value& control : controls) {
    if (control.problem && control.problem->writes) blocking.push_back(control);
  }
  if (!is_known) return {{}, join(blocking, {.unsupported = &node, .writes = writes_a_variable(node.op)})};
  if (Value status = join(blocking); status.problem) return {{}, std::move(status)};
  try {
    return run_live(node, std::move(inputs));
  } catch (const TooLarge&) {  // It ends the whole walk, where any other error is one node's problem.
    throw;
  } catch (const InputError& error) {
    return {{}, join({}, {.message = describe(node) + ": " + error.what(), .undecided = node.op == "Switch"})};
  }
}

void Walker::note_check(const Value& status) {
  if (status.problem && !expansion_.is_looking_ahead()) failed_checks_.push_back(status);
}

void Walker::assert_behind_switch(const NodeDef& node, const Value& data, const Value& predicate, bool side) {
  Value status = join({data, predicate});
  if (!status.problem) {
    const Guard outer = guard_;
    if (predicate.is_tensor() && predicate.tensor.rank() == 0)
      guard_ = within_branch(graph_, outer, predicate.tensor, side);
    status = run(node, {data}, {}).status;
    guard_ = outer;
  }
  note_check(status);
}

Walker::Result Walker::branch(Node& node) {
  const auto take = [&](bool side) { return call(callee(node, side ? "then_branch" : "else_branch"), node.values(1)); };
  // TensorFlow wraps an Assert in a branch on its condition. No result can come of such a branch, but its checks can.
  if (const Tensor condition = node.input(0); !graph_.is_constant(condition) && node.definition.op == "If") {
    const Guard outer = guard_;
    for (const bool side : {true, false}) {
      const auto function = model_.functions.find(callee(node, side ? "then_branch" : "else_branch"));
      if (function == model_.functions.end() || function->second.arguments.size() != node.input_count() - 1) continue;
      guard_ = within_branch(graph_, outer, condition, side);
      take(side);
    }
    guard_ = outer;
  }
  return take(is_true(node, 0));
}

Walker::Result Walker::run_live(const NodeDef& definition, Values inputs) {
  const std::string& op = definition.op;
  if (model_.functions.contains(op)) return call(op, inputs);
  if (!is_control(op)) return {operators_.apply(definition, std::move(inputs))};

  Node node(graph_, definition, inputs);
  if (!expansion_.is_looking_ahead()) {
    if (op == "Assert") assert_true(node, guard_);
    if (op == "CheckNumerics") check_numerics(node, guard_);
    if (op == "EnsureShape") ensure_shape(node);
  }
  if (std::ranges::count(passing, op) > 0) return {std::move(inputs)};
  if (op == "NoOp" || op == "Assert") return {};
  if (op == "Switch") {
    Values outputs(2, dead_value());
    outputs[is_true(node, 1)] = node.value(0);
    return {outputs};
  }
  if (op == "Merge") {
    require(std::ranges::count(inputs, false, &Value::dead) == 1, "no constant chooses between its inputs");
    const auto live = std::ranges::find(inputs, false, &Value::dead);
    return {
        {*live, exact<Value>(graph_, graph_.constant(Array::of_integers(DType::i32, {}, {live - inputs.begin()})))}};
  }
  if (op.ends_with("If")) return branch(node);
  if (op.ends_with("Case")) {
    const std::vector<std::string>& branches = node.attribute("branches", Attribute::Kind::list).texts;
    require(!branches.empty(), "it has no branches");
    const int64_t index = node.constant_integer(0);
    return call(index >= 0 && index < std::ssize(branches) ? branches[index] : branches.back(), node.values(1));
  }
  return op.ends_with("While") ? loop(node) : call(callee(node, "f"), inputs);
}

Walker::Result Walker::call(const std::string& name, const Values& arguments) {
  const auto found = model_.functions.find(name);
  require(found != model_.functions.end(), "the function \"{}\" is missing", name);
  const Function& function = found->second;
  require(arguments.size() == function.arguments.size(), "the function \"{}\" takes {} inputs, not {}", name,
          function.arguments.size(), arguments.size());
  if (++depth_ > deepest_nesting) {
    throw TooLarge(fmt::format("functions are nested over {} deep, or \"{}\" calls itself", deepest_nesting, name));
  }
  expansion_.foresee_call(name, [&](const std::string& called) { return callees_in(model_, called); });
  Result result = walk_function(function, arguments, function.results, function.effects);
  --depth_;
  return result;
}

Walker::Result Walker::walk_function(const Function& function, const Values& arguments,
                                     const std::vector<Reference>& wanted, const std::vector<std::string>& effects) {
  Feeds feeds;
  for (size_t i = 0; i < arguments.size(); ++i) feeds[{function.arguments[i]}] = arguments[i];
  return Frame(*this, function.body, feeds).walk(wanted, effects);
}

bool Walker::holds(const Values& test) const {
  require(test.size() == 1 && test[0].is_tensor() && test[0].tensor.rank() == 0, "its condition must be a scalar");
  return require_constant(graph_, test[0].tensor, "its condition").real(0) != 0;
}

Walker::Result Walker::loop(Node& node) {
  Result state{node.values(0)};
  Expansion::Loop watch(expansion_);
  for (int64_t step = 0; !state.status.problem; ++step) {
    const Result test = call(callee(node, "cond"), state.outputs);
    if (Value status = join(ops::joined(test.outputs, {test.status})); status.problem) return {{}, std::move(status)};
    if (!holds(test.outputs)) break;
    require_unrollable(step + 1);
    state = call(callee(node, "body"), state.outputs);
    watch.end_trip([&](int64_t most) { return count_trips(node, state.outputs, most); });
  }
  return state;
}

int64_t Walker::count_trips(Node& node, Values state, int64_t most) {
  const Function& test = model_.functions.at(callee(node, "cond"));
  const Function& body = model_.functions.at(callee(node, "body"));
  require(state.size() == body.arguments.size(), "its body does not give as many values as it takes");
  std::vector<size_t> needed;
  std::vector<Reference> wanted;
  const auto need = [&](const Function& function, const std::vector<std::string>& roots) {
    const std::set<std::string> reached = reached_from(function.body, roots);
    for (size_t k = 0; k < state.size(); ++k) {
      if (!reached.contains(function.arguments[k]) || std::ranges::count(needed, k) > 0) continue;
      needed.push_back(k);
    }
  };
  need(test, roots_of(test));
  while (wanted.size() < needed.size()) need(body, {wanted.emplace_back(body.results[needed[wanted.size()]]).node});
  for (int64_t made = 0; made < most; ++made) {
    if (!holds(walk_function(test, state, test.results, {}).outputs)) return made;
    const Values next = walk_function(body, state, wanted, {}).outputs;
    for (size_t n = 0; n < needed.size(); ++n) state[needed[n]] = next[n];
  }
  return most;
}

void require_no_problem(const Values& values) {
  std::vector<const Problem*> pending;
  for (auto value = values.rbegin(); value != values.rend(); ++value) pending.push_back(value->problem);
  std::set<const Problem*> seen{nullptr};
  std::map<std::string, std::set<std::string>> unsupported;
  std::string fault;
  bool writes = false;
  while (!pending.empty()) {
    const Problem* problem = pending.back();
    pending.pop_back();
    if (!seen.insert(problem).second) continue;
    pending.insert(pending.end(), problem->causes.rbegin(), problem->causes.rend());
    if (problem->unsupported) unsupported[problem->unsupported->op].insert(problem->unsupported->name);
    require(!problem->undecided, "{}", problem->message);
    if (fault.empty()) fault = problem->message;
    writes = writes || problem->writes;
  }
  if (unsupported.empty()) return require(fault.empty(), "{}", fault);
  std::string message =
      fmt::format("the model uses {} unsupported operator{}", unsupported.size(), unsupported.size() > 1 ? "s" : "");
  for (const auto& [op, nodes] : unsupported) {
    message += fmt::format("\n  {}: {} {}node \"{}\"", op, nodes.size(),
                           nodes.size() > 1 ? "nodes, such as " : "node, ", *nodes.begin());
  }
  throw InputError(
      message + (writes ? "\n  it changes its variables as it runs; export it for inference, with no state"
                        : "\n  if they only post-process the results, end the graph before them with --output-name"));
}

}  // namespace nt::tensorflow
