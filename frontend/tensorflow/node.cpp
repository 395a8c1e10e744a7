#include "frontend/tensorflow/node.hpp"

#include <algorithm>

namespace nt::tensorflow {
namespace {

using ops::require;

/// Whether an attribute only repeats the number of inputs, or chooses between kernels that compute the same.
bool is_harmless(std::string_view attribute) {
  constexpr std::string_view names[] = {"N",      "use_cudnn_on_gpu", "grad_a",           "grad_b",
                                        "grad_x", "grad_y",           "validate_indices", "incompatible_shape_error"};
  return std::ranges::count(names, attribute) > 0;
}

}  // namespace

Node::Node(Graph& target, const NodeDef& node, Values inputs, const VariableReader* variables)
    : BasicNode(target, std::move(inputs)), definition(node), variables_(variables) {}

std::string Node::describe_input(int position) const {
  return fmt::format("its input \"{}\"", definition.inputs[position].node);
}

const Attribute& Node::attribute(std::string_view name, Attribute::Kind kind) {
  const auto found = definition.attributes.find(name);
  require(found != definition.attributes.end(), "the attribute \"{}\" is missing", name);
  require(found->second.kind == kind, "the attribute \"{}\" is of the wrong kind", name);
  accept(name);
  return found->second;
}

bool Node::flag(std::string_view name, bool fallback) {
  return has(name) ? attribute(name, Attribute::Kind::flag).integers[0] != 0 : fallback;
}

double Node::real(std::string_view name, float fallback) {
  return has(name) ? attribute(name, Attribute::Kind::real).real : fallback;
}

std::string_view Node::choice(std::string_view name, std::initializer_list<std::string_view> options) {
  if (!has(name)) return *options.begin();
  const std::string& text = attribute(name, Attribute::Kind::text).texts[0];
  require(std::ranges::count(options, text) > 0, "{} \"{}\" is not supported", name, text);
  return text;
}

std::vector<int64_t> Node::integers(std::string_view name, std::vector<int64_t> fallback) {
  if (!has(name)) return fallback;
  return attribute(name, Attribute::Kind::list).integers;
}

void Node::finish(Values& outputs) const {
  for (const auto& [name, attribute] : definition.attributes) {
    // Types are inferred from the inputs.
    const bool is_type = attribute.kind == Attribute::Kind::type || attribute.kind == Attribute::Kind::types;
    require(is_type || read_attributes_.contains(name) || is_harmless(name), "the attribute \"{}\" is not supported",
            name);
  }
  require(std::ranges::count(read_inputs_, false) == 0, "it has too many inputs");
  const auto leader =
      std::ranges::find_if(inputs_, [](const Value& input) { return input.type && is_float(*input.type); });
  for (Value& output : outputs) {
    if (!output.is_tensor() || output.type) continue;
    const bool is_widened = output.tensor.type == DType::f32 && leader != inputs_.end() && is_half(*leader->type);
    output.type = is_widened ? *leader->type : output.tensor.type;
  }
}

}  // namespace nt::tensorflow
