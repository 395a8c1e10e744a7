// One node, as its operator's importer sees it.
#pragma once

#include <functional>
#include <initializer_list>
#include <set>

#include "frontend/expansion.hpp"
#include "frontend/onnx/model.hpp"
#include "graph/ops/operands.hpp"

namespace nt::onnx {

/// What a name in the model stands for: a tensor, or a sequence of values.
struct Value {
  Value(Tensor computed = {}, std::optional<DType> declared = {}) : tensor(std::move(computed)), type(declared) {}
  static Value sequence(std::vector<Value> items);
  /// A tensor whose type is the model's own. One of half precision is widened.
  static Value exact(Graph& graph, const Tensor& tensor);

  bool exists() const { return tensor.id >= 0 || items; }

  Tensor tensor;  ///< Half precision is computed as float32.
  /// The type that the model sees. An operator that leaves it out gives a float32 result the type of its first
  /// float input.
  std::optional<DType> type;
  std::shared_ptr<const std::vector<Value>> items;
};

using Values = std::vector<Value>;

/// Notes what is read, so that an attribute or input that its operator does not know is refused and never ignored.
/// Every accessor throws InputError if the thing is missing or of another kind.
class Node {
 public:
  using SubgraphRunner = std::function<Values(const GraphDef&, const Values&)>;

  Node(Graph& target, Expansion& count, int64_t version, const NodeDef& definition, const Attributes& attributes,
       Values inputs, SubgraphRunner runner);

  Graph& graph;
  Expansion& expansion;
  const int64_t opset;
  const SubgraphRunner run_subgraph;

  int input_count() const { return static_cast<int>(inputs_.size()); }
  bool has_input(int position) const { return position < input_count() && inputs_[position].exists(); }
  const Value& value(int position);
  Values values(int first);
  const Tensor& input(int position);
  std::optional<Tensor> optional_input(int position);
  std::vector<Tensor> inputs();
  const Values& sequence(int position);
  /// The contents of inputs that must be known at import.
  Array constant(int position, int limit_bits = list_bits);
  std::vector<int64_t> constant_integers(int position);
  int64_t constant_integer(int position);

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
  const GraphDef& subgraph(std::string_view name);
  /// A list that was an attribute until the operator set `since`, and is an input from then on.
  std::optional<std::vector<int64_t>> moved_integers(std::string_view name, int position, int since);
  /// Accepts an attribute that cannot change the result here.
  void accept(std::string_view name) { read_attributes_.emplace(name); }

  /// Refuses whatever was not read or not produced, and settles the outputs' types.
  void finish(Values& outputs) const;

 private:
  const Attribute& attribute(std::string_view name, Attribute::Kind kind);
  std::string describe_input(int position) const;

  const NodeDef& definition_;
  const Attributes& attributes_;
  Values inputs_;
  std::vector<bool> read_inputs_;
  std::set<std::string> read_attributes_;
};

}  // namespace nt::onnx
