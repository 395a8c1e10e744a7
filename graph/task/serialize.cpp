// The stored definition of a task, and its key. Logs hold definitions, so every release must read the old ones. Keys
// may change between releases, as a log's keys are computed again from its definitions when it is read.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "graph/base/enum_table.hpp"
#include "graph/base/error.hpp"
#include "graph/base/hash.hpp"
#include "graph/task/task.hpp"

namespace nt {
namespace {

using nlohmann::json;

/// A task with varying sizes has the second.
constexpr int fixed_version = 1, varying_version = 2;
using Dimensions = std::vector<Dimension>;

constexpr EnumTable atom_kinds{std::to_array<Named<Atom::Kind>>({{Atom::Kind::dimension, "dimension"},
                                                                 {Atom::Kind::quotient, "div"},
                                                                 {Atom::Kind::min, "min"},
                                                                 {Atom::Kind::max, "max"}})};
constexpr EnumTable compound_kinds{std::to_array<Named<Compound::Kind>>({{Compound::Kind::quotient, "div"},
                                                                         {Compound::Kind::remainder, "mod"},
                                                                         {Compound::Kind::lookup, "lookup"},
                                                                         {Compound::Kind::product, "mul"}})};

/// A number, or a list of terms. A term is its coefficient and then its atoms. A dimension goes by its place among the
/// task's own.
json write_extent(const Extent& extent, const Dimensions& dimensions) {
  if (!extent.varies()) return extent.most();
  json terms = json::array();
  for (const auto& [coefficient, atoms] : extent.formula()->terms) {
    json& term = terms.emplace_back(json::array({coefficient}));
    for (const Atom* atom : atoms) {
      const std::string_view kind = atom_kinds[atom->kind].name;
      term.push_back(
          atom->kind == Atom::Kind::dimension
              ? json::array({kind, std::ranges::find(dimensions, atom->dimension) - dimensions.begin()})
              : json::array({kind, write_extent(atom->left, dimensions), write_extent(atom->right, dimensions)}));
    }
  }
  return terms;
}

json write_shape(const Shape& shape, const Dimensions& dimensions) {
  json extents = json::array();
  for (const Extent& extent : shape) extents.push_back(write_extent(extent, dimensions));
  return extents;
}

/// Writes an expression as a list of nodes, operands first; a node names its operands by their place in the list.
class Writer {
 public:
  Writer(const std::vector<Var>& axes, const Dimensions& dimensions, bool hides_parameters)
      : dimensions_(dimensions), hides_parameters_(hides_parameters) {
    for (const Var& axis : axes) number(axis);
  }

  json nodes(const Expr& expr) {
    List list;
    add(expr, list);
    return list.nodes;
  }

  json extents() const { return write_shape(extents_, dimensions_); }

  json indices(const Indices& all) {
    json written = json::array();
    for (const Index& index : all) written.push_back(write(index));
    return written;
  }

 private:
  struct List {
    json nodes = json::array();
    std::unordered_map<Expr, int, ExprHash> places;
  };

  int number(const Var& var) {
    const auto [entry, added] = numbers_.emplace(var.id, numbers_.size());
    if (added) extents_.push_back(var.count());
    return entry->second;
  }

  json write(const Index& index) {
    std::vector<json> terms;
    for (const Term& term : index.terms()) {
      const Compound* compound = term.compound.get();
      if (compound != nullptr) {
        terms.push_back(json::array({compound_kinds[compound->kind].name,
                                     compound->value ? nodes(*compound->value) : write(compound->operand),
                                     term.coefficient, write_extent(compound->divisor, dimensions_)}));
      } else if (term.var.is_size()) {
        terms.push_back(json::array({"size", write_extent(term.var.count(), dimensions_), term.coefficient}));
      } else {
        terms.push_back(json::array({"var", number(term.var), term.coefficient}));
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

  const Dimensions& dimensions_;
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

Extent read_extent(const json& source, const Dimensions& dimensions) {
  if (!source.is_array()) return source.get<int64_t>();
  Extent total;
  for (const json& term : source) {
    Extent product = term.at(0).get<int64_t>();
    for (size_t i = 1; i < term.size(); ++i) {
      const Atom::Kind kind = parse_enum(term[i].at(0), atom_kinds);
      if (kind == Atom::Kind::dimension) {
        product = product * Extent(dimensions.at(term[i].at(1).get<size_t>()));
        continue;
      }
      const Extent a = read_extent(term[i].at(1), dimensions), b = read_extent(term[i].at(2), dimensions);
      product = product * (kind == Atom::Kind::quotient ? a / b
                           : kind == Atom::Kind::min    ? smaller(a, b)
                                                        : larger(a, b));
    }
    total = total + product;
  }
  return total;
}

Shape read_shape(const json& source, const Dimensions& dimensions) {
  Shape shape;
  for (const json& extent : source.get_ref<const json::array_t&>()) shape.push_back(read_extent(extent, dimensions));
  return shape;
}

Dimensions read_dimensions(const json& source) {
  Dimensions dimensions;
  for (const json& entry : source) {
    const Dimension& read = dimensions.emplace_back(
        Dimension{entry.at("name"), entry.at("slot"), entry.at("least"), entry.at("most"), entry.at("typical")});
    if (read.slot < 0 || read.least < 0 || read.least > read.typical || read.typical > read.most ||
        read.most > max_elements) {
      throw InputError("the range of the dimension " + read.name + " is not valid");
    }
  }
  return dimensions;
}

struct Reader {
  const std::vector<Tensor>& tensors;
  const Dimensions& dimensions;
  std::vector<Var> vars;

  Index index(const json& source) const {
    Index total = source.at(0).get<int64_t>();
    for (size_t i = 1; i < source.size(); ++i) total = total + atom(source[i]) * source[i].at(2).get<int64_t>();
    return total;
  }

  Index atom(const json& term) const {
    const auto kind = term.at(0).get<std::string>();
    if (kind == "var") return vars.at(term.at(1).get<size_t>());
    if (kind == "size") return read_extent(term.at(1), dimensions);
    const Extent divisor = read_extent(term.at(3), dimensions);
    if (kind == "lookup") return lookup(expr(term.at(1)), divisor);
    if (divisor.most() <= 0) throw InputError("an index is divided by a number that is not positive");
    return compound_of(parse_enum(term.at(0), compound_kinds), index(term.at(1)), divisor);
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
  if (source.at("version") != fixed_version && source.at("version") != varying_version) {
    throw InputError("its version " + source.at("version").dump() + " is not known to this release");
  }
  Task task;
  const Dimensions dimensions = read_dimensions(source.value("dimensions", json::array()));
  std::vector<Tensor> tensors;
  const auto add_tensor = [&](DType type, const Shape& shape) {
    capacity_of(shape);  // Refuses a shape that is out of bounds.
    return tensors.emplace_back(Tensor{static_cast<int>(tensors.size()), type, shape});
  };
  for (const json& input : source.at("inputs")) {
    const Tensor tensor =
        add_tensor(parse_enum(input.at("type"), dtype_facts), read_shape(input.at("shape"), dimensions));
    task.inputs.push_back({tensor, input.at("constant").get<bool>(), input.value("sizes", false)});
  }
  for (const json& stage : source.at("stages")) {
    const Reader reader{tensors, dimensions, fresh_vars(read_shape(stage.at("vars"), dimensions))};
    std::vector<Var> axes;
    for (size_t i = 0; i < stage.at("rank").get<size_t>(); ++i) axes.push_back(reader.vars.at(i));
    const Expr body = reader.expr(stage.at("nodes"));
    task.stages.push_back({add_tensor(body.type(), extents_of(axes)), axes, body});
  }
  task.fragile = source.value("fragile", false);
  if (task.stages.empty()) throw InputError("it has no stage");
  if (source.contains("placement")) {
    const Reader reader{tensors, dimensions, task.stages.back().axes};
    task.placement = {read_shape(source["placement"].at("shape"), dimensions), {}};
    for (const json& index : source["placement"].at("at")) task.placement->at.push_back(reader.index(index));
  }
  if (varies(task) == dimensions.empty()) throw InputError("it has dimensions or their values, but not both");
  return task;
}

std::string write_task(const Task& task, bool for_key) {
  const Dimensions dimensions = varies(task) ? dimensions_of(task) : Dimensions();
  json result{{"version", varies(task) ? varying_version : fixed_version}, {"inputs", json::array()}};
  for (const auto& [name, slot, least, most, typical] : dimensions) {
    json& entry = result["dimensions"].emplace_back(json{{"least", least}, {"most", most}, {"typical", typical}});
    if (!for_key) entry.update({{"name", name}, {"slot", slot}});
  }
  for (const auto& [tensor, constant, holds_sizes] : task.inputs) {
    json& entry = result["inputs"].emplace_back(json{
        {"type", to_string(tensor.type)}, {"shape", write_shape(tensor.shape, dimensions)}, {"constant", constant}});
    if (holds_sizes) entry["sizes"] = true;
    if (holds_sizes && for_key) entry.erase("shape");
  }
  for (const Stage& stage : task.stages) {
    Writer writer(stage.axes, dimensions, for_key);
    const json nodes = writer.nodes(stage.body);
    result["stages"].push_back({{"rank", stage.axes.size()}, {"vars", writer.extents()}, {"nodes", nodes}});
    if (&stage != &task.stages.back() || !task.placement) continue;
    result["placement"] = {{"shape", write_shape(task.placement->shape, dimensions)},
                           {"at", writer.indices(task.placement->at)}};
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
