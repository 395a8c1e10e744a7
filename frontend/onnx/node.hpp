// One node, as its operator's importer sees it.
#pragma once

#include <functional>
#include <initializer_list>

#include "frontend/expansion.hpp"
#include "frontend/node.hpp"
#include "frontend/onnx/model.hpp"

namespace nt::onnx {

/// What a name in the model stands for: a tensor, or a sequence of values.
struct Value : TypedTensor {
  using TypedTensor::TypedTensor;
  static Value sequence(std::vector<Value> items);

  bool exists() const { return is_tensor() || items; }

  std::shared_ptr<const std::vector<Value>> items;
  bool four_bits = false;        ///< The model sees int4 or uint4, and the tensor is int8 or uint8.
  std::optional<Tensor> packed;  ///< The bytes of a four-bit value that the file stores.
};

using Values = std::vector<Value>;

class Node final : public BasicNode<Value> {
 public:
  using SubgraphRunner = std::function<Values(const GraphDef&, const Values&)>;

  Node(Graph& target, Expansion& count, int64_t version, const NodeDef& definition, const Attributes& attributes,
       Values inputs, SubgraphRunner runner);

  Expansion& expansion;
  const int64_t opset;
  const SubgraphRunner run_subgraph;

  /// An optional input may be left out though later ones are given.
  bool has_input(int position) const override { return BasicNode::has_input(position) && inputs_[position].exists(); }
  std::optional<Tensor> optional_input(int position);
  const Values& sequence(int position);
  std::string describe_input(int position) const override;

  int output_count() const { return static_cast<int>(definition_.outputs.size()); }
  bool wants(int output) const { return output < output_count() && !definition_.outputs[output].empty(); }

  bool has(std::string_view name) const { return attributes_.contains(name); }
  int64_t integer(std::string_view name);
  int64_t integer(std::string_view name, int64_t fallback) { return has(name) ? integer(name) : fallback; }
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback) != 0; }
  /// ONNX's attributes are float32, and so are their defaults.
  double real(std::string_view name, float fallback);
  std::string text(std::string_view name);
  /// A text that is one of the options. The first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> options);
  std::vector<int64_t> integers(std::string_view name);
  std::vector<int64_t> integers(std::string_view name, std::vector<int64_t> fallback);
  /// These two are empty if the attribute is missing.
  std::vector<double> reals(std::string_view name);
  std::vector<std::string> texts(std::string_view name);
  Array tensor(std::string_view name);
  /// The same as the file stores it, which may be in four bits.
  const TensorDef& stored_tensor(std::string_view name);
  const GraphDef& subgraph(std::string_view name);
  /// A list that was an attribute until the operator set `since`, and is an input from then on.
  std::optional<std::vector<int64_t>> moved_integers(std::string_view name, int position, int since);

  /// Refuses whatever was not read or not produced, and settles the outputs' types.
  void finish(Values& outputs) const;

 private:
  const Attribute& attribute(std::string_view name, Attribute::Kind kind);

  const NodeDef& definition_;
  const Attributes& attributes_;
};

}  // namespace nt::onnx
