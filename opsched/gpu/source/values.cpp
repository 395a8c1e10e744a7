#include "opsched/gpu/source/values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "graph/expr/rewrite.hpp"
#include "opsched/gpu/plan/plan.hpp"
#include "opsched/gpu/source/operations.hpp"
#include "opsched/math/expand.hpp"

namespace nt::gpu {
namespace {

/// Whether some partial sum may not fit 32 bits, which GPUs compute with far faster.
bool is_wide(const Index& index) {
  int64_t bound = std::abs(index.offset());
  for (const Term& term : index.terms()) {
    const Range range = Index(0, {term}).range();
    bound += std::max(std::abs(range.min), std::abs(range.max));
  }
  return bound >= std::numeric_limits<int32_t>::max();
}

}  // namespace

ValueWriter::ValueWriter(const Program& program, const Phase& phase, const Dialect& dialect, std::string& text)
    : program_(program),
      dialect_(dialect),
      text_(text),
      vars_{{phase.block.id, "block"}, {phase.thread.id, "thread"}} {}

void ValueWriter::line(const std::string& words) { text_.append(2 * depth_, ' ').append(words).push_back('\n'); }

void ValueWriter::scope(const std::string& head, const std::function<void()>& body) {
  const size_t values = values_.mark(), definitions = definitions_.mark();
  const auto changeable = std::exchange(changeable_, {});
  line(head + " {");
  ++depth_;
  body();
  --depth_;
  line("}");
  values_.forget_since(values);
  definitions_.forget_since(definitions);
  changeable_ = changeable;
}

void ValueWriter::loop(const Var& var, int64_t unroll, const std::function<void()>& body) {
  const std::string name = vars_[var.id] = "k" + std::to_string(count_++);
  line(unroll == var.extent ? "#pragma unroll" : fmt::format("#pragma unroll {}", unroll));
  scope(fmt::format("for ({0} {1} = 0; {1} < {2}; ++{1})", is_wide(var) ? "i64" : "i32", name, var.extent), body);
}

std::string ValueWriter::define(const std::string& type, const std::string& text) {
  std::string name = "v" + std::to_string(count_++);
  line(fmt::format("const {} {} = {};", type, name, text));
  return name;
}

std::string ValueWriter::compound(const Term& term) {
  const Compound& compound = *term.compound;
  const bool looks_up = compound.kind == Compound::Kind::lookup;
  // C's division truncates, and unsigned division is the faster.
  const int64_t carry = looks_up ? 0 : ceil_div(std::max<int64_t>(-compound.operand.range().min, 0), compound.divisor);
  const Index operand = compound.operand + carry * compound.divisor;
  const int bits = is_wide(operand) || is_wide(compound.divisor) ? 64 : 32;
  std::string text, valid;
  if (looks_up) {
    const std::string position = value(*compound.value);
    valid = fmt::format("(u64){} < {}", position, compound.divisor);
    text = fmt::format("{} ? (i{}){} : 0", valid, bits, position);
  } else {
    const bool divides = compound.kind == Compound::Kind::quotient;
    text = fmt::format("(i{0})((u{0})({1}) {2} {3})", bits, index(operand), divides ? '/' : '%', compound.divisor);
    if (divides && carry > 0) text += fmt::format(" - {}", carry);
  }
  if (const std::string* known = definitions_.find(text)) return *known;
  if (looks_up) line(fmt::format("if (!({})) *status = 1;", valid));
  std::string name = define(fmt::format("i{}", bits), text);
  definitions_.add(text, name);
  return name;
}

std::string ValueWriter::index(const Index& index) {
  const bool wide = is_wide(index);
  // Terms are kept in an order that depends on variables' ids, and the text must not.
  std::vector<const Term*> compounds;
  for (const Term& term : index.terms()) {
    if (term.compound) compounds.push_back(&term);
  }
  std::ranges::stable_sort(compounds, std::greater(), [](const Term* term) {
    return std::tuple(std::abs(term->coefficient), term->compound->divisor, term->compound->kind);
  });
  std::string text;
  const auto add = [&](int64_t coefficient, const std::string& name) {
    text += text.empty() ? (coefficient < 0 ? "-" : "") : coefficient < 0 ? " - " : " + ";
    if (!name.empty()) text += (wide ? "(i64)" : "") + name;
    if (name.empty() || std::abs(coefficient) != 1)
      text += (name.empty() ? "" : " * ") + std::to_string(std::abs(coefficient));
  };
  for (const Term& term : index.terms()) {
    if (!term.compound) add(term.coefficient, vars_.at(term.var.id));
  }
  for (const Term* term : compounds) add(term->coefficient, compound(*term));
  if (index.offset() != 0 || text.empty()) add(index.offset(), "");
  return text;
}

std::string ValueWriter::test(const Index& position, int64_t extent) {
  const std::string text =
      fmt::format("({})({}) < {}", is_wide(position) || is_wide(extent) ? "u64" : "u32", index(position), extent);
  if (!definitions_.find(text)) definitions_.add(text, define("bool", text));
  return *definitions_.find(text);
}

std::string ValueWriter::guard(const Element& element) {
  std::string text;
  for (size_t d = 0; d < element.at.size(); ++d) {
    if (!element.at[d].within(element.tensor.shape[d]))
      text += (text.empty() ? "" : " && ") + test(element.at[d], element.tensor.shape[d]);
  }
  return text;
}

std::string ValueWriter::element(const Element& element) {
  return program_.buffers[element.tensor.id].name + "[" + index(flatten(element.at, element.tensor.shape)) + "]";
}

std::string ValueWriter::vector_at(const Element& first, int64_t lanes, bool writable) {
  const bool is_shared = program_.buffers[first.tensor.id].home == Buffer::Home::shared;
  return fmt::format("*({}{}{}*)&{}", is_shared ? dialect_.shared : dialect_.global, writable ? "" : "const ",
                     vector_type(first.tensor.type, lanes), element(first));
}

bool ValueWriter::may_change(const Expr& expr) {
  if (const auto found = may_change_.find(expr); found != may_change_.end()) return found->second;
  bool changes = expr->op == Op::load && !program_.buffers[expr->tensor.id].is_global();
  for (const Expr& arg : expr->args) changes = changes || may_change(arg);
  for (const Index& index : expr->indices) {
    for (const Expr& position : lookup_values(index)) changes = changes || may_change(position);
  }
  return may_change_[expr] = changes;
}

const std::string* ValueWriter::recall(const Expr& expr) const {
  const auto found = changeable_.find(expr);
  return found != changeable_.end() ? &found->second : values_.find(expr);
}

void ValueWriter::remember(const Expr& expr, const std::string& name) {
  if (may_change(expr)) {
    changeable_[expr] = name;
  } else {
    values_.add(expr, name);
  }
}

void ValueWriter::load_vectors(const Expr& expr, const Var& lane) {
  visit(expr, [&](const Expr& node) {
    if (node->op != Op::load) return node->op != Op::reduce;
    if (program_.buffers[node->tensor.id].is_in_registers() || !is_vector_access(node->tensor, node->indices, lane))
      return false;
    if (recall(substitute(node, {{lane, 0}}))) return false;
    const Element first{node->tensor, substitute(node->indices, {{lane, 0}})};
    const std::string type = vector_type(node.type(), lane.extent), inside = guard(first);
    std::string text = vector_at(first, lane.extent, false), fill = literal(node->args[0]);
    for (int64_t count = 1; count < lane.extent; count *= 2) fill += ", " + fill;
    if (!inside.empty())
      text = fmt::format("{} ? {} : {}", inside, text, fmt::format(fmt::runtime(dialect_.vector), type, fill));
    const std::string name = define(type, text);
    for (int64_t i = 0; i < lane.extent; ++i) remember(substitute(node, {{lane, i}}), name + "." + "xyzw"[i]);
    return false;
  });
}

std::string ValueWriter::value(const Expr& expr) {
  if (expr->op == Op::constant) return literal(expr);
  if (const std::string* known = recall(expr)) return *known;
  std::string name = compute(expr);
  remember(expr, name);
  return name;
}

std::string ValueWriter::compute(const Expr& expr) {
  const std::string type = value_type(expr.type());
  if (expr->op == Op::reduce) return reduction(expr);
  if (expr->op == Op::in_range) return test(expr->indices[0], expr->integer);
  if (expr->op == Op::index_value) return define(type, index(expr->indices[0]));
  if (expr->op == Op::load) {
    const Element from{expr->tensor, expr->indices};
    const std::string inside = guard(from), text = element(from);
    return define(type, inside.empty() ? text : fmt::format("{} ? {} : {}", inside, text, literal(expr->args[0])));
  }
  if (expr->op == Op::cast && program_.fragments == Precision::fp16 && expr.type() == DType::f16 &&
      expr->args[0].type() == DType::f32) {
    return define(type, fmt::format("__half_as_ushort(__float2half_rn({}))", value(expr->args[0])));
  }
  if (expr->op == Op::cast && needs_expansion(expr)) return value(expand_math(expr));
  std::vector<std::string> args;
  for (const Expr& arg : expr->args) args.push_back(value(arg));
  const bool clamps = (expr->op == Op::min || expr->op == Op::max) && expr->args[1]->op == Op::constant &&
                      !std::isnan(expr->args[1]->real);
  if (clamps)
    return define(type, fmt::format("{0} {2} {1} ? {1} : {0}", args[0], args[1], expr->op == Op::min ? ">=" : "<="));
  return define(type, operation(dialect_, expr->op, expr->args[0].type(), expr.type(), args));
}

/// One that lowering left whole: beside or inside another, or for a position.
std::string ValueWriter::reduction(const Expr& expr) {
  const DType type = expr->args[0].type();
  const std::string best = "v" + std::to_string(count_++), position = best + "_at";
  line(fmt::format("{} {} = {};", value_type(type), best, literal(identity_of(expr->reducer, type))));
  if (gives_position(expr->reducer)) line(fmt::format("i64 {} = 0;", position));
  const Var step = fresh_var(element_count(extents_of(expr->axes)));
  loop(step, 1, [&] {
    const std::string term =
        value(substitute(expr->args[0], bind_vars(expr->axes, unflatten(step, extents_of(expr->axes)))));
    if (!gives_position(expr->reducer)) {
      return line(
          fmt::format("{} = {};", best, operation(dialect_, combiner(expr->reducer), type, type, {best, term})));
    }
    line(fmt::format("if ({0} == {0} && ({1} {2} {0} || {1} != {1})) {0} = {1}, {3} = {4};", best, term,
                     expr->reducer == Reducer::argmax ? '>' : '<', position, index(step)));
  });
  return gives_position(expr->reducer) ? position : best;
}

}  // namespace nt::gpu
