#include "frontend/onnx/node.hpp"

#include <algorithm>

namespace nt::onnx {

using Kind = Attribute::Kind;
using ops::require;

Value Value::sequence(std::vector<Value> items) {
  Value value;
  value.items = std::make_shared<const Values>(std::move(items));
  return value;
}

Node::Node(Graph& target, Expansion& count, int64_t version, const NodeDef& definition, const Attributes& attributes,
           Values inputs, SubgraphRunner runner)
    : BasicNode(target, std::move(inputs)),
      expansion(count),
      opset(version),
      run_subgraph(std::move(runner)),
      definition_(definition),
      attributes_(attributes) {}

std::string Node::describe_input(int position) const {
  return fmt::format("input {} (\"{}\")", position, definition_.inputs[position]);
}

std::optional<Tensor> Node::optional_input(int position) {
  return has_input(position) ? std::optional(input(position)) : std::nullopt;
}

const Values& Node::sequence(int position) {
  if (!value(position).items) throw InputError(describe_input(position) + " is a tensor, not a sequence");
  return *inputs_[position].items;
}

const Attribute& Node::attribute(std::string_view name, Kind kind) {
  const auto found = attributes_.find(name);
  require(found != attributes_.end(), "the attribute \"{}\" is missing", name);
  require(found->second.kind == kind, "the attribute \"{}\" has the wrong type", name);
  accept(name);
  return found->second;
}

int64_t Node::integer(std::string_view name) { return attribute(name, Kind::integer).integers[0]; }

double Node::real(std::string_view name, float fallback) {
  return has(name) ? attribute(name, Kind::real).reals[0] : fallback;
}

std::string Node::text(std::string_view name) { return attribute(name, Kind::text).texts[0]; }

std::string_view Node::choice(std::string_view name, std::initializer_list<std::string_view> options) {
  const std::string given = has(name) ? text(name) : "";
  const auto* found = given.empty() ? options.begin() : std::ranges::find(options, given);
  require(found != options.end(), "{} \"{}\" is not supported; the choices are {}", name, given,
          list_in_words({options.begin(), options.end()}));
  return *found;
}

std::vector<int64_t> Node::integers(std::string_view name) { return attribute(name, Kind::integers).integers; }

std::vector<int64_t> Node::integers(std::string_view name, std::vector<int64_t> fallback) {
  return has(name) ? integers(name) : std::move(fallback);
}

std::vector<double> Node::reals(std::string_view name) {
  return has(name) ? attribute(name, Kind::reals).reals : std::vector<double>();
}

std::vector<std::string> Node::texts(std::string_view name) {
  return has(name) ? attribute(name, Kind::texts).texts : std::vector<std::string>();
}

const TensorDef& Node::stored_tensor(std::string_view name) { return *attribute(name, Kind::tensor).tensor; }

Array Node::tensor(std::string_view name) {
  const TensorDef& stored = stored_tensor(name);
  require(!stored.four_bits, "the attribute \"{}\" has a type of four bits, which is not supported here", name);
  require(stored.problem.empty(), "{}", stored.problem);
  return stored.values;
}

const GraphDef& Node::subgraph(std::string_view name) { return *attribute(name, Kind::graph).graph; }

std::optional<std::vector<int64_t>> Node::moved_integers(std::string_view name, int position, int since) {
  if (opset >= since ? !has_input(position) : !has(name)) return std::nullopt;
  return opset >= since ? constant_integers(position) : integers(name);
}

void Node::finish(Values& outputs) const {
  for (const auto& entry : attributes_) {
    require(read_attributes_.contains(entry.first), "the attribute \"{}\" is not supported in operator set {}",
            entry.first, opset);
  }
  std::optional<DType> float_type;
  for (int position = 0; position < input_count(); ++position) {
    if (!has_input(position)) continue;
    if (!read_inputs_[position]) {
      throw InputError(fmt::format("{} is not supported in operator set {}", describe_input(position), opset));
    }
    if (!float_type && inputs_[position].type && inputs_[position].tensor.type == DType::f32) {
      float_type = inputs_[position].type;
    }
  }
  outputs.resize(output_count());
  for (int position = 0; position < output_count(); ++position) {
    Value& output = outputs[position];
    require(output.exists() || !wants(position), "output {} (\"{}\") is not supported", position,
            definition_.outputs[position]);
    if (output.type || output.items) continue;
    output.type = output.tensor.type == DType::f32 ? float_type.value_or(DType::f32) : output.tensor.type;
  }
}

}  // namespace nt::onnx
