// Nodes whose operators the user defines.
#include "frontend/onnx/operators.hpp"

namespace nt::onnx {
namespace {

CustomCall::Attribute read_attribute(Node& node, const std::string& name, Attribute::Kind kind) {
  switch (kind) {
    case Attribute::Kind::real: return node.real(name, 0);
    case Attribute::Kind::integer: return node.integer(name);
    case Attribute::Kind::text: return node.text(name);
    case Attribute::Kind::tensor: return node.tensor(name);
    case Attribute::Kind::reals: return node.reals(name);
    case Attribute::Kind::integers: return node.integers(name);
    case Attribute::Kind::texts: return node.texts(name);
    default: throw InputError(fmt::format("the attribute \"{}\" is of a kind that custom operators cannot take", name));
  }
}

}  // namespace

Values import_custom(Node& node, const Attributes& attributes, const CustomOperator& function) {
  CustomCall call;
  for (int position = 0; position < node.input_count(); ++position)
    call.inputs.push_back(node.optional_input(position));
  for (const auto& [name, attribute] : attributes) call.attributes[name] = read_attribute(node, name, attribute.kind);
  Values outputs;
  for (const Tensor& result : function(node.graph, call)) {
    outputs.push_back(is_half(result.type) ? exact<Value>(node.graph, result) : Value(result));
  }
  return outputs;
}

}  // namespace nt::onnx
