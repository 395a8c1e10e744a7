#include "graph/expr/print.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "graph/expr/rewrite.hpp"

namespace nt {

std::string Printer::declare(const Var& var, const std::string& prefix) {
  std::string& name = var_names_[var.id];
  if (name.empty()) name = prefix + std::to_string(counts_[prefix]++);
  return name;
}

std::string Printer::declare(const std::vector<Var>& vars, const std::string& prefix) {
  std::vector<std::string> parts;
  for (const Var& var : vars) parts.push_back(fmt::format("{}:{}", declare(var, prefix), var.count()));
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string Printer::operator()(const Index& index) {
  std::vector<std::string> parts;
  for (const Term& term : index.terms()) {
    std::string atom;
    if (!term.compound) {
      atom = term.var.is_size() ? to_string(Shape{term.var.count()}) : declare(term.var, "v");
    } else if (term.compound->value) {
      atom = fmt::format("lookup({}, {})", operand(*term.compound->value), term.compound->divisor);
    } else {
      const Index& inner = term.compound->operand;
      const Compound::Kind kind = term.compound->kind;
      const char sign = kind == Compound::Kind::quotient ? '/' : kind == Compound::Kind::remainder ? '%' : '*';
      atom = fmt::format(fmt::runtime(inner.as_var() ? "({} {} {})" : "(({}) {} {})"), (*this)(inner), sign,
                         to_string(Shape{term.compound->divisor}));
    }
    parts.push_back(term.coefficient == 1 ? atom : fmt::format("{}*{}", term.coefficient, atom));
  }
  // Compounds are stored in the order of their hashes, which depend on variable ids.
  const auto plain = std::ranges::count(index.terms(), nullptr, &Term::compound);
  std::sort(parts.begin() + plain, parts.end());
  std::string text = fmt::format("{}", fmt::join(parts, " + "));
  if (parts.empty()) return std::to_string(index.offset());
  if (index.offset() != 0) text += fmt::format(" {} {}", index.offset() < 0 ? '-' : '+', std::abs(index.offset()));
  return text;
}

std::string Printer::operator()(const Indices& indices) {
  std::vector<std::string> parts;
  for (const Index& index : indices) parts.push_back((*this)(index));
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string Printer::operator()(const Tensor& tensor) const {
  return tensor.id < std::ssize(tensor_names_) ? tensor_names_[tensor.id] : "t" + std::to_string(tensor.id);
}

std::string Printer::operator()(const Expr& expr) {
  uses_.clear();
  shared_names_.clear();
  std::set<uint64_t> counted;
  visit(expr, [&](const Expr& node) {
    if (!counted.insert(node->hash).second) return false;
    for (const Expr& arg : node->args) ++uses_[arg->hash];
    return true;
  });
  const std::string text = operand(expr);
  return text + std::exchange(definitions_, {});
}

std::string Printer::operator()(const Stage& stage) {
  const std::string axes = declare(stage.axes, "i");
  return fmt::format("{}[{}] = {}\n", (*this)(stage.tensor), axes, (*this)(stage.body));
}

std::string declaration(std::string_view role, const Tensor& tensor, const std::string& name) {
  return fmt::format("{} t{}: {} {}{}\n", role, tensor.id, to_string(tensor.type), to_string(tensor.shape),
                     name.empty() ? "" : " \"" + name + "\"");
}

std::string Printer::operand(const Expr& expr) {
  if (uses_[expr->hash] < 2 || expr->args.empty() || expr->op == Op::load) return spell(expr);
  if (const auto found = shared_names_.find(expr->hash); found != shared_names_.end()) return found->second;
  const std::string text = spell(expr);
  const std::string name = "e" + std::to_string(shared_names_.size());
  definitions_ += fmt::format("\n    where {} = {}", name, text);
  return shared_names_[expr->hash] = name;
}

std::string Printer::spell(const Expr& expr) {
  switch (expr->op) {
    case Op::constant:
      if (expr.type() == DType::f32) return fmt::format("{}", static_cast<float>(expr->real));
      return is_float(expr.type()) ? fmt::format("{}", expr->real) : std::to_string(expr->integer);
    case Op::index_value: return "(" + (*this)(expr->indices[0]) + ")";
    case Op::in_range: return fmt::format("(0 <= {} < {})", (*this)(expr->indices[0]), expr->integer);
    case Op::load: {
      const Expr& fill = expr->args[0];
      const std::string element = fmt::format("{}[{}]", (*this)(expr->tensor), (*this)(expr->indices));
      return fill->real == 0 && fill->integer == 0 ? element : fmt::format("({} or {})", element, spell(fill));
    }
    case Op::reduce: {
      const std::string axes = declare(expr->axes, "r");
      return fmt::format("{}({}; {})", to_string(expr->reducer), axes, operand(expr->args[0]));
    }
    case Op::cast: return fmt::format("{}({})", to_string(expr.type()), operand(expr->args[0]));
    default: break;
  }
  std::vector<std::string> args;
  for (const Expr& arg : expr->args) args.push_back(operand(arg));
  const std::string_view infix = op_facts[expr->op].infix;
  if (!infix.empty()) return fmt::format("({} {} {})", args[0], infix, args[1]);
  return fmt::format("{}({})", to_string(expr->op), fmt::join(args, ", "));
}

}  // namespace nt
