#include "graph/ops/counts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "graph/expr/bounds.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/ops/movement.hpp"

namespace nt::ops {
namespace {

/// A count is taken to be this share of its capacity, for choosing schedules.
constexpr int64_t typical_share = 8;
/// A bound above this is seldom more than that of a type, and no use as a capacity.
constexpr double largest_useful_bound = 1 << 24;
/// Twice the largest rank, as a padding has two amounts for each axis.
constexpr int64_t longest_list = 128;

/// Interval arithmetic through the stages that a value comes from. A wrong bound costs no safety, as each run checks
/// its counts.
class ValueBounds {
 public:
  explicit ValueBounds(const Graph& graph) : graph_(graph) {}

  Bounds of(const Expr& node, int depth = 0) {
    constexpr int deepest = 200;
    if (node.type() == DType::boolean) return {0, 1};
    if (depth > deepest) return {};
    if (const auto found = known_.find(node); found != known_.end()) return found->second;
    Bounds bounds = compute(node, depth + 1);
    if (is_float(node.type()) && may_round(node)) {
      constexpr double rounding = 1e-5;
      bounds = {bounds.low - std::abs(bounds.low) * rounding, bounds.high + std::abs(bounds.high) * rounding};
    }
    if (std::isnan(bounds.low) || std::isnan(bounds.high)) bounds = {};
    return known_[node] = bounds;
  }

 private:
  static bool may_round(const Expr& node) {
    const Op op = node->op == Op::reduce ? combiner(node->reducer) : node->op;
    return op == Op::add || op == Op::sub || op == Op::mul || op == Op::div;
  }

  Bounds of_load(const Expr& node, int depth) {
    const Tensor& tensor = node->tensor;
    Bounds inside;
    if (graph_.is_constant(tensor)) {
      if (is_empty(tensor.shape) || element_count(tensor.shape) > longest_list) return {};
      const auto [low, high] = std::ranges::minmax(graph_.value(tensor).reals());
      inside = {low, high};
    } else if (const Stage* stage = graph_.stage(tensor.id)) {
      inside = of(stage->body, depth);
    }
    const auto is_within = [](const Index& index, const Extent& extent) { return index.within(extent); };
    return std::ranges::equal(node->indices, tensor.shape, is_within) ? inside : hull(inside, of(node->args[0], depth));
  }

  static Bounds of_reduction(const Expr& node, const Bounds& term) {
    const Extent terms = size_of(extents_of(node->axes));
    const auto least = static_cast<double>(terms.least()), most = static_cast<double>(terms.most());
    if (gives_position(node->reducer)) return {0, most - 1};
    if (node->reducer == Reducer::product) return {};
    if (node->reducer != Reducer::sum && least > 0) return term;
    if (node->reducer != Reducer::sum)
      return node->reducer == Reducer::max ? Bounds{.high = term.high} : Bounds{term.low};
    return {term.low * (term.low < 0 ? most : least), term.high * (term.high > 0 ? most : least)};
  }

  Bounds compute(const Expr& node, int depth) {
    if (node->op == Op::load) return of_load(node, depth);
    if (node->op == Op::constant) {
      const double value = is_float(node.type()) ? node->real : static_cast<double>(node->integer);
      return {value, value};
    }
    if (node->op == Op::index_value) {
      const Range range = node->indices[0].range();
      return {static_cast<double>(range.min), static_cast<double>(range.max)};
    }
    std::vector<Bounds> args;
    for (const Expr& arg : node->args) args.push_back(of(arg, depth));
    const Bounds &a = args.front(), &b = args.back();
    switch (node->op) {
      case Op::reduce: return of_reduction(node, a);
      case Op::select: return hull(args[1], b);
      case Op::cast: return is_float(node.type()) ? a : Bounds{std::trunc(a.low), std::trunc(a.high)};
      case Op::floor:
      case Op::ceil:
      case Op::round: return {std::floor(a.low), std::ceil(a.high)};
      case Op::neg: return {-a.high, -a.low};
      case Op::add: return {a.low + b.low, a.high + b.high};
      case Op::sub: return {a.low - b.high, a.high - b.low};
      case Op::min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
      case Op::max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
      case Op::mul: return a.low >= 0 && b.low >= 0 ? Bounds{a.low * b.low, a.high * b.high} : Bounds();
      case Op::div: return a.low >= 0 && b.low > 0 ? Bounds{std::floor(a.low / b.high), a.high / b.low} : Bounds();
      default: return {};
    }
  }

  const Graph& graph_;
  std::unordered_map<Expr, Bounds, ExprHash> known_;
};

std::vector<Tensor> fold_routine(Graph& graph, Routine routine, const std::vector<int64_t>& arguments,
                                 const std::vector<Tensor>& inputs, const std::vector<Vector>& outputs) {
  std::vector<Array> arrays;
  for (const Tensor& input : inputs) arrays.push_back(graph.value(input));
  for (const auto& [type, length] : outputs) {
    require_writable_constant({length});
    arrays.emplace_back(type, Shape{length});
  }
  std::vector<void*> operands;
  for (Array& array : arrays) operands.push_back(array.mutable_data());
  Draws none;
  run_routine(routine, arguments, operands.data(), none);
  std::vector<Tensor> results;
  for (size_t i = inputs.size(); i < arrays.size(); ++i) results.push_back(graph.constant(arrays[i]));
  return results;
}

}  // namespace

int64_t given_capacity(const Graph& graph, std::string_view what, const Needs& causes) {
  if (graph.control.max_count) return *graph.control.max_count;
  const std::vector<std::string> inputs = inputs_among(graph, reach_of(graph, causes));
  throw InputError(
      fmt::format("{} depends on the values of {}, and nothing in the model bounds it\n"
                  "  give the most that it may be with --max-count{}",
                  what, inputs.empty() ? "tensors" : fmt::format("input {}", fmt::join(inputs, " and ")),
                  inputs.empty() ? "" : ", or fix an input that never changes with --value"));
}

Extent count_of(Graph& graph, const Expr& value, const std::optional<Extent>& most) {
  if (const std::optional<Extent> formula = formula_of(value)) return larger(*formula, 0);
  ControlFlow& control = graph.control;
  for (const auto& [known, extent, region] : control.counts) {
    if (known == value && control.encloses(region, control.region)) return extent;
  }
  const Bounds bounds = ValueBounds(graph).of(value);
  std::optional<Extent> bound = most;
  if (bounds.high <= largest_useful_bound) {
    const auto high = static_cast<int64_t>(std::max(bounds.high, 0.0));
    bound = most ? smaller(*most, high) : Extent(high);
  }
  const Extent room = bound ? *bound : Extent(given_capacity(graph, "a size", {loaded_tensors(value)}));
  const auto least = static_cast<int64_t>(std::clamp(bounds.low, 0.0, static_cast<double>(room.most())));
  const Dimension size = graph.new_size("count", {least, room.most()}, ceil_div(room, typical_share), "a size", !bound);
  const int stage = graph.keep("count", {}, [&](const Indices&) { return relu(value); });
  const Control read{.kind = Control::Kind::count, .inputs = {stage}, .slots = {size.slot}};
  control.operations.push_back({control.region, {{control.region, {read}}}, {}, {size.slot}});
  control.counts.emplace_back(value, Extent(size), control.region);
  return Extent(size);
}

bool has_bound(const Graph& graph, const Expr& value) {
  return ValueBounds(graph).of(value).high <= largest_useful_bound;
}

Extent checked_count(Graph& graph, const Expr& value, const std::optional<Extent>& most) {
  if (const std::optional<Extent> formula = formula_of(value)) return *formula;
  if (ValueBounds(graph).of(value).low < 0) check_value(graph, "check that a size is not negative", above(value, -1));
  return count_of(graph, value, most);
}

std::vector<Expr> integer_elements(const Graph& graph, const Tensor& list) {
  require(is_integer(list.type), "sizes must be integers, not {}", to_string(list.type));
  const int64_t count = element_count(list.shape);
  require(count <= longest_list, "a list of {} sizes is too long", count);
  std::vector<Expr> elements;
  for (int64_t i = 0; i < count; ++i) elements.push_back(cast(DType::i64, graph.element(list, i)));
  return elements;
}

void check_value(Graph& graph, const std::string& label, const Expr& holds) {
  graph.check(label, graph.compute("", {}, [&](const Indices&) { return holds; }));
}

std::vector<Tensor> call_routine(Graph& graph, Routine routine, const Shape& arguments,
                                 const std::vector<Tensor>& inputs, const std::vector<Vector>& outputs) {
  const auto is_constant = [&](const Tensor& input) { return graph.is_constant(input); };
  if (!inputs.empty() && !varies(arguments) && std::ranges::all_of(inputs, is_constant)) {
    return fold_routine(graph, routine, arguments, inputs, outputs);
  }
  Control call{.kind = Control::Kind::routine, .values = arguments, .routine = routine};
  for (const Tensor& input : inputs) {
    // With no axis after the first that varies, a tensor is dense as it is.
    const bool has_gaps = input.rank() > 1 && varies(part(input.shape, 1, input.rank()));
    const Tensor dense = has_gaps ? reshape(graph, input, {size_of(input.shape)}) : input;
    const auto element = [&](const Indices& i) { return load(dense, i); };
    if (is_empty(dense.shape)) {
      call.inputs.push_back(zeros(graph, dense.type, {0}).id);
    } else {
      call.inputs.push_back(
          is_constant(dense) && graph.stage(dense.id) == nullptr ? dense.id : graph.keep("", dense.shape, element));
    }
  }
  std::vector<Tensor> results;
  for (const auto& [type, length] : outputs) {
    call.outputs.push_back(results.emplace_back(graph.storage(type, {length})).id);
  }
  const int region = graph.control.region;
  graph.control.operations.push_back({region, {{region, {call}}}, call.outputs, {}});
  return results;
}

}  // namespace nt::ops
