#include "opsched/cpu/lower/evaluator.hpp"

#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/expr/arithmetic.hpp"
#include "opsched/math/expand.hpp"

namespace nt::cpu {
namespace {

using Kind = Instruction::Kind;

Value boolean(bool value) { return Value::of(integer_constant(DType::boolean, value ? 1 : 0)); }

void add_variables(const Index& index, std::vector<int64_t>& ids) {
  for (const Term& term : index.terms()) {
    if (term.compound) {
      add_variables(term.compound->operand, ids);
    } else {
      ids.push_back(term.var.id);
    }
  }
}

/// An index as its value in lane 0 and its step from lane to lane.
std::optional<std::pair<Index, int64_t>> split_lanes(const Index& index, const Var& lane) {
  const std::optional<int64_t> stride = index.stride(lane);
  if (!stride) return std::nullopt;
  return std::pair{*stride == 0 ? index : index - Index(lane) * *stride, *stride};
}

Condition up_to_last_lane(const Point& point) { return {*point.last_lane, point.lane.extent, -1}; }

}  // namespace

Point Point::with(const Var& var, const Index& value) const {
  Point point = *this;
  point.bindings.emplace_back(var, value);
  return point;
}

const std::vector<int64_t>& Evaluator::variables(const Expr& expr) {
  if (const auto found = variables_.find(&*expr); found != variables_.end()) return found->second.second;
  std::vector<int64_t> ids;
  std::vector<Expr> operands = expr->args;
  for (const Index& index : expr->indices) {
    add_variables(index, ids);
    for (Expr& value : lookup_values(index)) operands.push_back(std::move(value));
  }
  for (const Expr& operand : operands) {
    const std::vector<int64_t>& more = variables(operand);
    ids.insert(ids.end(), more.begin(), more.end());
  }
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return (variables_[&*expr] = {expr, std::move(ids)}).second;
}

Site Evaluator::site(const Expr& expr, const Point& point) {
  const std::vector<int64_t>& used = variables(expr);
  Site site{expr, {}};
  for (const auto& [var, value] : point.bindings) {
    if (std::ranges::binary_search(used, var.id)) site.coordinates.push_back(value);
  }
  return site;
}

bool Evaluator::varies(const Expr& expr, const Point& point) {
  return std::ranges::any_of(site(expr, point).coordinates, [&](const Index& value) { return value.uses(point.lane); });
}

Value Evaluator::evaluate(const Expr& expr, const Point& point) {
  if (expr->op == Op::constant) return Value::of(expr);
  const Site here = site(expr, point);
  if (const Value* known = builder_.recall(here)) return *known;
  if (expr->op == Op::reduce) {
    on_reduction_(expr, point);
    return *builder_.recall(here);
  }
  Value value = compute(expr, point);
  builder_.remember(here, value);
  return value;
}

void Evaluator::evaluate_abreast(const Expr& expr, std::span<const Point> points) {
  if (expr->op == Op::constant || builder_.recall(site(expr, points[0]))) return;
  if (is_expanded(expr)) {
    evaluate_abreast(expansion_of(expr), points);
  } else if (expr->op != Op::reduce) {
    for (const Expr& arg : expr->args) {
      evaluate_abreast(arg, points);
      // A choice that is already made leaves its other side unevaluated.
      const auto is_made = [&](const Point& point) { return static_cast<bool>(evaluate(arg, point).constant); };
      if (expr->op == Op::select && &arg == &expr->args[0] && std::ranges::any_of(points, is_made)) break;
    }
  }
  for (const Point& point : points) evaluate(expr, point);
}

bool Evaluator::is_expanded(const Expr& expr) const {
  const bool widens_float16 = expr->op == Op::cast && expr.type() == DType::f32 && expr->args[0].type() == DType::f16;
  return needs_expansion(expr) && !(widens_float16 && converts_float16_);
}

Expr Evaluator::expansion_of(const Expr& expr) {
  Expr& expansion = expansions_[&*expr];
  if (!expansion) expansion = expand_math(expr);
  return expansion;
}

Value Evaluator::compute(const Expr& expr, const Point& point) {
  if (expr->op == Op::load) return load(expr, point);
  if (expr->op == Op::index_value || expr->op == Op::in_range) {
    const std::optional<Index> index = resolve(expr->indices[0], point);
    if (!index || !index->stride(point.lane)) return lane_by_lane(expr, point);
    if (expr->op == Op::index_value) return index_value(*index, point);
    std::vector<Condition> guards{*condition(*index, expr->integer, point)};
    if (!builder_.simplify(guards, static_cast<int>(point.lane.extent))) return boolean(false);
    if (guards.empty()) return boolean(true);
    const int lanes = guards[0].lane_stride == 0 ? 1 : lanes_;
    return builder_.pure({.kind = Kind::test, .type = DType::boolean, .lanes = lanes, .access = {.guards = guards}});
  }
  if (is_expanded(expr)) return evaluate(expansion_of(expr), point);
  std::vector<Value> args{evaluate(expr->args[0], point)};
  if (expr->op == Op::select && args[0].constant) {
    return evaluate(expr->args[args[0].constant->integer != 0 ? 1 : 2], point);
  }
  for (size_t i = 1; i < expr->args.size(); ++i) args.push_back(evaluate(expr->args[i], point));
  return operate(expr->op, args, expr.type());
}

Value Evaluator::operate(Op op, const std::vector<Value>& args, std::optional<DType> result) {
  const DType type = result.value_or(is_comparison(op) ? DType::boolean : args.back().type);
  Instruction instruction{.kind = Kind::operate, .type = type, .op = op};
  std::vector<Expr> constants;
  for (const Value& arg : args) {
    instruction.lanes = std::max(instruction.lanes, arg.lanes);
    if (arg.constant) constants.push_back(arg.constant);
  }
  if (is_arithmetic(op) && constants.size() == args.size()) return Value::of(nt::apply(op, constants));
  for (const Value& arg : args) instruction.args.push_back(builder_.widen(arg, instruction.lanes));
  return builder_.pure(std::move(instruction));
}

Value Evaluator::select(const Value& condition, const Value& if_true, const Value& if_false) {
  if (condition.constant) return condition.constant->integer != 0 ? if_true : if_false;
  return operate(Op::select, {condition, if_true, if_false});
}

Value Evaluator::index_value(const Index& index, const Point& point) {
  if (index.is_constant()) return Value::of(nt::index_value(index));
  const auto [first, stride] = split_lanes(index, point.lane).value();
  return builder_.pure({.kind = Kind::index,
                        .type = DType::i64,
                        .lanes = stride == 0 ? 1 : lanes_,
                        .access = {.address = first, .lane_stride = stride}});
}

Value Evaluator::active_lanes(const Point& point) {
  if (point.lane.extent == lanes_ && !point.last_lane) return boolean(true);
  const Condition active = point.last_lane ? up_to_last_lane(point) : Condition{0, point.lane.extent, 1};
  return builder_.pure({.kind = Kind::test, .type = DType::boolean, .lanes = lanes_, .access = {.guards = {active}}});
}

std::optional<Index> Evaluator::resolve(const Index& index, const Point& point) {
  if (!index.has_lookup()) return substitute(index, point.bindings);
  if (std::ranges::any_of(lookup_values(index), [&](const Expr& value) { return varies(value, point); })) return {};
  return map_index(
      index, [&](const Var& var) { return substitute(var, point.bindings); },
      [&](const Compound& lookup) { return builder_.check(evaluate(*lookup.value, point), lookup.divisor); });
}

std::optional<Condition> Evaluator::condition(const Index& index, int64_t extent, const Point& point) const {
  // Where a border falls between vectors, as in a concatenation of whole vectors, all lanes agree.
  if (index.uses(point.lane) && extent % lanes_ == 0) {
    if (const Index vector = index / lanes_; !vector.uses(point.lane)) return Condition{vector, extent / lanes_, 0};
  }
  const auto parts = split_lanes(index, point.lane);
  if (!parts) return std::nullopt;
  return Condition{parts->first, extent, parts->second};
}

std::optional<Access> Evaluator::locate(const Tensor& tensor, const Indices& indices, const Point& point) {
  const Storage& storage = storage_[tensor.id];
  Access access{.buffer = tensor.id};
  // The address is flattened before the point's values are put in, since only then do a joined axis's divisions cancel.
  Index position;
  Index origin;
  for (size_t d = 0; d < indices.size(); ++d) {
    position = position + indices[d] * storage.strides[d];
    if (!storage.origin.empty()) origin = origin + storage.origin[d] * storage.strides[d];
    // First try the index in terms of the stage's axes. In terms of the loops it would seem to overshoot at every tail.
    if (indices[d].within(tensor.shape[d])) continue;
    const std::optional<Index> index = resolve(indices[d], point);
    if (!index) return std::nullopt;
    for (const RangeTest& test : range_tests(*index, tensor.shape[d])) {
      if (test.index.within(test.extent)) continue;
      const std::optional<Condition> guard = condition(test.index, test.extent, point);
      if (!guard) return std::nullopt;
      access.guards.push_back(*guard);
    }
  }
  const std::optional<Index> address = resolve(position, point);
  const auto parts = address ? split_lanes(*address - origin, point.lane) : std::nullopt;
  if (!parts) return std::nullopt;
  std::tie(access.address, access.lane_stride) = *parts;
  if (access.lane_stride != 0 || std::ranges::any_of(access.guards, &Condition::lane_stride)) {
    access.active_lanes = static_cast<int>(point.lane.extent);
    if (point.last_lane) access.guards.push_back(up_to_last_lane(point));
  }
  return access;
}

Value Evaluator::load(const Expr& expr, const Point& point) {
  const Tensor& tensor = expr->tensor;
  std::optional<Access> access = locate(tensor, expr->indices, point);
  if (!access) return lane_by_lane(expr, point);
  if (!builder_.simplify(access->guards, access->active_lanes)) return Value::of(expr->args[0]);
  const int lanes = access->active_lanes > 1 ? lanes_ : 1;
  if (access->lane_stride == 1 && access->guards.empty()) {
    // Unused lanes may hold anything, so they are masked only where they could lie outside the buffer.
    // A caller's tensor ends at its count, so only the axes after the last that varies are sure to be whole.
    const auto fixed = std::find_if(tensor.shape.rbegin(), tensor.shape.rend(), std::mem_fn(&Extent::varies)).base();
    const int64_t size = element_count({fixed, tensor.shape.end()});
    const bool aligned = size % lanes == 0 && access->address % lanes == 0;
    if (storage_[tensor.id].has_slack || aligned || access->address.within(size - lanes + 1)) {
      access->active_lanes = lanes;
    }
  }
  return builder_.pure(
      {.kind = Kind::load, .type = tensor.type, .lanes = lanes, .constant = expr->args[0], .access = *access});
}

Value Evaluator::evaluate_groups(const Expr& expr, const Point& point, const Var& group) {
  const bool is_grouped = std::ranges::binary_search(variables(expr), group.id);
  if (!is_grouped && !varies(expr, point)) return evaluate(expr, point);
  if (!is_grouped) return compute_groups(expr, point, group);
  const Site here = site(expr, point);
  if (const Value* known = builder_.recall(here)) return *known;
  Value value = compute_groups(expr, point, group);
  builder_.remember(here, value);
  return value;
}

Value Evaluator::compute_groups(const Expr& expr, const Point& point, const Var& group) {
  if (expr->op == Op::load) {
    if (const std::optional<Value> whole = load_groups(expr, point, group)) return *whole;
  }
  const auto is_narrow = [&](const Expr& arg) { return byte_size(arg.type()) == byte_size(expr.type()); };
  const bool is_lanewise = is_arithmetic(expr->op) || expr->op == Op::bitcast || expr->op == Op::select;
  if (is_lanewise && std::ranges::all_of(expr->args, is_narrow)) {
    std::vector<Value> args;
    for (const Expr& arg : expr->args) args.push_back(evaluate_groups(arg, point, group));
    // Truth values are single bits, so a group of them is no word to repeat.
    const auto is_truths = [](const Value& arg) { return arg.type == DType::boolean && arg.lanes > 1; };
    if (std::ranges::none_of(args, is_truths)) return operate(expr->op, args, expr.type());
  }
  const int lanes = varies(expr, point) ? lanes_ : 1;
  Instruction groups{.kind = lanes > 1 ? Kind::interleave : Kind::assemble,
                     .type = expr.type(),
                     .lanes = lanes * static_cast<int>(group.extent)};
  for (int64_t member = 0; member < group.extent; ++member) {
    groups.args.push_back(builder_.widen(evaluate(expr, point.with(group, member)), lanes));
  }
  return builder_.pure(std::move(groups));
}

std::optional<Value> Evaluator::load_groups(const Expr& expr, const Point& point, const Var& group) {
  std::optional<Access> access = locate(expr->tensor, expr->indices, point);
  if (!access || access->address.stride(group) != 1) return std::nullopt;
  if (!builder_.simplify(access->guards, access->active_lanes)) return Value::of(expr->args[0]);
  const auto cuts_groups = [&](const Condition& guard) { return guard.lane_stride != 0 || guard.index.uses(group); };
  const bool is_vector = access->active_lanes > 1;
  if (std::ranges::any_of(access->guards, cuts_groups) || (is_vector && access->lane_stride != group.extent)) {
    return std::nullopt;
  }
  const int lanes = (is_vector ? lanes_ : 1) * static_cast<int>(group.extent);
  access->address = access->address - group;
  access->lane_stride = 1;
  // A packed panel is whole, even where its last columns are not used.
  access->active_lanes =
      storage_[expr->tensor.id].packed ? lanes : access->active_lanes * static_cast<int>(group.extent);
  return builder_.pure(
      {.kind = Kind::load, .type = expr.type(), .lanes = lanes, .constant = expr->args[0], .access = *access});
}

Value Evaluator::lane_by_lane(const Expr& expr, const Point& point) {
  ensure(point.lane.extent > 1, "a scalar access is not linear");
  Instruction vector{.kind = Kind::assemble, .type = expr.type(), .lanes = lanes_};
  for (int64_t lane = 0; lane < point.lane.extent; ++lane) {
    Point scalar{point.bindings};
    const Index used = point.last_lane ? builder_.least(lane, *point.last_lane) : lane;
    for (auto& [var, value] : scalar.bindings) value = substitute(value, {{point.lane, used}});
    vector.args.push_back(builder_.widen(evaluate(expr, scalar), 1));
  }
  return builder_.pure(std::move(vector));
}

}  // namespace nt::cpu
