// One node, as its operator's importer sees it.
#pragma once

#include "frontend/tensorflow/value.hpp"

namespace nt::tensorflow {

/// Files may leave out an attribute that has its default value, so each fallback must be TensorFlow's default.
class Node final : public BasicNode<Value> {
 public:
  using VariableReader = std::function<Value(const NodeDef&)>;

  Node(Graph& target, const NodeDef& node, Values inputs, const VariableReader* variables = nullptr);

  const NodeDef& definition;

  Value read_variable(const NodeDef& variable) const { return (*variables_)(variable); }

  bool has(std::string_view name) const { return definition.attributes.contains(name); }
  const Attribute& attribute(std::string_view name, Attribute::Kind kind);
  int64_t integer(std::string_view name) { return attribute(name, Attribute::Kind::integer).integers[0]; }
  int64_t integer(std::string_view name, int64_t fallback) { return has(name) ? integer(name) : fallback; }
  bool flag(std::string_view name, bool fallback = false);
  double real(std::string_view name, float fallback);
  /// A text that is one of the options. The first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> options);
  std::vector<int64_t> integers(std::string_view name, std::vector<int64_t> fallback = {});
  DType type(std::string_view name) { return element_type(attribute(name, Attribute::Kind::type).integers[0]); }
  DType type(std::string_view name, DType fallback) { return has(name) ? type(name) : fallback; }

  /// Refuses whatever was not read, and settles the outputs' types.
  void finish(Values& outputs) const;

 private:
  std::string describe_input(int position) const override;

  const VariableReader* variables_;
};

}  // namespace nt::tensorflow
