// The stored definition of a task, and its key. Logs hold definitions, so every release must read the old ones. Keys
// may change between releases, as a log's keys are computed again from its definitions when it is read.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "graph/base/error.hpp"
#include "graph/base/hash.hpp"
#include "graph/task/task.hpp"

namespace nt {
namespace {

using nlohmann::json;

constexpr int definition_version = 1;

/// Writes an expression as a list of nodes, operands first; a node names its operands by their place in the list.
class Writer {
 public:
  Writer(const std::vector<Var>& axes, bool hides_parameters) : hides_parameters_(hides_parameters) {
    for (const Var& axis : axes) number(axis);
  }

  json nodes(const Expr& expr) {
    List list;
    add(expr, list);
    return list.nodes;
  }

  const Shape& extents() const { return extents_; }

 private:
  struct List {
    json nodes = json::array();
    std::unordered_map<Expr, int, ExprHash> places;
  };

  int number(const Var& var) {
    const auto [entry, added] = numbers_.emplace(var.id, numbers_.size());
    if (added) extents_.push_back(var.extent);
    return entry->second;
  }

  json write(const Index& index) {
    std::vector<json> terms;
    for (const Term& term : index.terms()) {
      const Compound* compound = term.compound.get();
      if (compound == nullptr) {
        terms.push_back(json::array({"var", number(term.var), term.coefficient}));
      } else if (compound->value) {
        terms.push_back(json::array({"lookup", nodes(*compound->value), term.coefficient, compound->divisor}));
      } else {
        const char* kind = compound->kind == Compound::Kind::quotient ? "div" : "mod";
        terms.push_back(json::array({kind, write(compound->operand), term.coefficient, compound->divisor}));
      }
    }
    std::ranges::sort(terms, {}, [](const json& term) { return term.dump(); });
    terms.insert(terms.begin(), index.offset());
    return terms;
  }

  int add(const Expr& expr, List& list, bool is_structure = false) {
    if (hides_parameters_ && expr->op == Op::constant && !is_structure) {
      // Each use gets a node of its own, so that it does not show when two parameters happen to be equal.
      list.nodes.push_back({{"op", "parameter"}, {"type", to_string(expr.type())}});
      return static_cast<int>(list.nodes.size()) - 1;
    }
    if (const auto found = list.places.find(expr); found != list.places.end()) return found->second;
    json node{{"op", to_string(expr->op)}};
    for (const Var& axis : expr->axes) node["axes"].push_back(number(axis));
    for (const Expr& arg : expr->args) {
      const bool is_exponent = expr->op == Op::pow && &arg == &expr->args.back();
      node["args"].push_back(add(arg, list, is_exponent || expr->op == Op::load));
    }
    for (const Index& index : expr->indices) node["indices"].push_back(write(index));
    if (expr->op == Op::constant || expr->op == Op::cast || expr->op == Op::bitcast) {
      node["type"] = to_string(expr.type());
    }
    if (expr->op == Op::constant) {
      node["value"] = is_float(expr.type()) ? fmt::format("{}", expr->real) : std::to_string(expr->integer);
    }
    if (expr->op == Op::in_range) node["extent"] = expr->integer;
    if (expr->op == Op::load) node["tensor"] = expr->tensor.id;
    if (expr->op == Op::reduce) node["reducer"] = to_string(expr->reducer);
    list.nodes.push_back(std::move(node));
    return list.places[expr] = static_cast<int>(list.nodes.size()) - 1;
  }

  bool hides_parameters_;
  std::map<int64_t, int> numbers_;
  Shape extents_;
};

template <typename Table>
auto parse_enum(const json& name, const Table& table) {
  if (const auto value = table.find(name.get_ref<const std::string&>())) return *value;
  throw InputError("the name " + name.dump() + " is unknown");
}

template <typename Number>
Number parse_number(const std::string& text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) throw InputError("\"" + text + "\" is not a number");
  return value;
}

struct Reader {
  const std::vector<Tensor>& tensors;
  std::vector<Var> vars;

  Index index(const json& source) const {
    Index total = source.at(0).get<int64_t>();
    for (size_t i = 1; i < source.size(); ++i) total = total + atom(source[i]) * source[i].at(2).get<int64_t>();
    return total;
  }

  Index atom(const json& term) const {
    const auto kind = term.at(0).get<std::string>();
    if (kind == "var") return vars.at(term.at(1).get<size_t>());
    const auto divisor = term.at(3).get<int64_t>();
    if (kind == "lookup") return lookup(expr(term.at(1)), divisor);
    if (kind != "div" && kind != "mod") throw InputError("the index term \"" + kind + "\" is unknown");
    return kind == "div" ? index(term.at(1)) / divisor : index(term.at(1)) % divisor;
  }

  Expr expr(const json& nodes) const {
    std::vector<Expr> list;
    for (const json& source : nodes) list.push_back(node(source, list));
    return list.at(list.size() - 1);
  }

  Expr node(const json& source, const std::vector<Expr>& list) const {
    std::vector<Expr> args;
    for (const json& place : source.value("args", json::array())) args.push_back(list.at(place.get<size_t>()));
    Indices indices;
    for (const json& entry : source.value("indices", json::array())) indices.push_back(index(entry));
    const auto type = [&] { return parse_enum(source.at("type"), dtype_facts); };
    switch (const Op op = parse_enum(source.at("op"), op_facts)) {
      case Op::constant: {
        const auto text = source.at("value").get<std::string>();
        return is_float(type()) ? real_constant(type(), parse_number<double>(text))
                                : integer_constant(type(), parse_number<int64_t>(text));
      }
      case Op::index_value: return index_value(indices.at(0));
      case Op::in_range: return in_range(indices.at(0), source.at("extent").get<int64_t>());
      case Op::load: return load(tensors.at(source.at("tensor").get<size_t>()), indices, args.at(0));
      case Op::reduce: {
        std::vector<Var> axes;
        for (const json& axis : source.at("axes")) axes.push_back(vars.at(axis.get<size_t>()));
        return reduce(parse_enum(source.at("reducer"), reducer_facts), axes, args.at(0));
      }
      case Op::select: return select(args.at(0), args.at(1), args.at(2));
      case Op::cast: return cast(type(), args.at(0));
      case Op::bitcast: return bitcast(type(), args.at(0));
      default: return nt::apply(op, std::move(args));
    }
  }
};

Task read_task(const json& source) {
  if (source.at("version") != definition_version) {
    throw InputError("its version " + source.at("version").dump() + " is not known to this release");
  }
  Task task;
  std::vector<Tensor> tensors;
  const auto add_tensor = [&](DType type, const Shape& shape) {
    element_count(shape);  // Refuses a shape that is out of bounds.
    return tensors.emplace_back(Tensor{static_cast<int>(tensors.size()), type, shape});
  };
  for (const json& input : source.at("inputs")) {
    const Tensor tensor = add_tensor(parse_enum(input.at("type"), dtype_facts), input.at("shape").get<Shape>());
    task.inputs.push_back({tensor, input.at("constant").get<bool>()});
  }
  for (const json& stage : source.at("stages")) {
    const Reader reader{tensors, fresh_vars(stage.at("vars").get<Shape>())};
    std::vector<Var> axes;
    for (size_t i = 0; i < stage.at("rank").get<size_t>(); ++i) axes.push_back(reader.vars.at(i));
    const Expr body = reader.expr(stage.at("nodes"));
    task.stages.push_back({add_tensor(body.type(), extents_of(axes)), axes, body});
  }
  task.fragile = source.value("fragile", false);
  if (task.stages.empty()) throw InputError("it has no stage");
  return task;
}

std::string write_task(const Task& task, bool for_key) {
  json result{{"version", definition_version}, {"inputs", json::array()}};
  for (const auto& [tensor, constant] : task.inputs) {
    result["inputs"].push_back({{"type", to_string(tensor.type)}, {"shape", tensor.shape}, {"constant", constant}});
  }
  for (const Stage& stage : task.stages) {
    Writer writer(stage.axes, for_key);
    const json nodes = writer.nodes(stage.body);
    result["stages"].push_back({{"rank", stage.axes.size()}, {"vars", writer.extents()}, {"nodes", nodes}});
  }
  // Parameters can make a sum fragile, which rules out Winograd's schedules, so the key has to tell.
  if (task.fragile || (for_key && is_dense_convolution(task) && has_fragile_sum(task))) result["fragile"] = true;
  return result.dump();
}

}  // namespace

std::string serialize(const Task& task) { return write_task(task, false); }

Task deserialize_task(std::string_view text) {
  try {
    const auto whole_numbers = [](int, json::parse_event_t, const json& value) {
      if (value.is_number_float()) throw InputError(value.dump() + " is not a whole number");
      return true;
    };
    return read_task(json::parse(text, whole_numbers));
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw InputError(fmt::format("a task's definition is not valid: {}", error.what()));
  }
}

std::string definition_hash(const Task& task) { return stable_hash(serialize(task)); }

std::string task_key(const Task& task) { return stable_hash(write_task(task, true)); }

}  // namespace nt
