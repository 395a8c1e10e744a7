// What the importers of all formats need of a node: its inputs, and a record of which ones were read.
#pragma once

#include <set>

#include "frontend/inputs.hpp"
#include "graph/ops/counts.hpp"
#include "graph/ops/elementwise.hpp"

namespace nt {

/// A tensor as an importer hands it from node to node. Each format adds what else an edge can carry.
struct TypedTensor {
  TypedTensor(Tensor computed = {}, std::optional<DType> declared = {}) : tensor(std::move(computed)), type(declared) {}
  bool is_tensor() const { return tensor.id >= 0; }

  Tensor tensor;  ///< Half precision is computed as float32.
  /// The type that the model sees. If an operator leaves it out, a float32 result gets the type of its first float
  /// input.
  std::optional<DType> type;
};

/// Notes that the model sees the tensor's present type, and widens the tensor if that is half precision.
template <typename Value>
Value exact(Graph& graph, const Tensor& tensor) {
  return {is_half(tensor.type) ? ops::convert(graph, tensor, DType::f32) : tensor, tensor.type};
}

/// Notes what is read, so that an attribute or input that its operator does not know is refused and never ignored.
/// Every accessor throws InputError if the thing is missing or of another kind.
template <typename Value>
class BasicNode {
 public:
  using Values = std::vector<Value>;

  BasicNode(Graph& target, Values inputs) : graph(target), inputs_(std::move(inputs)), read_inputs_(inputs_.size()) {}
  virtual ~BasicNode() = default;

  Graph& graph;

  int input_count() const { return static_cast<int>(inputs_.size()); }
  virtual bool has_input(int position) const { return position >= 0 && position < input_count(); }

  const Value& value(int position) {
    ops::require(has_input(position), "input {} is missing", position);
    read_inputs_[position] = true;
    return inputs_[position];
  }

  Values values(int first) {
    Values all;
    for (int position = first; position < input_count(); ++position) all.push_back(value(position));
    return all;
  }

  const Tensor& input(int position) {
    if (value(position).is_tensor()) return inputs_[position].tensor;
    throw InputError(describe_input(position) +
                     (inputs_[position].items ? " is a sequence, not a tensor" : " is not a tensor of numbers"));
  }

  /// The inputs from `first` to before `end`. There must be at least one.
  std::vector<Tensor> inputs(int first, int end) {
    std::vector<Tensor> all{input(first)};
    for (int position = first + 1; position < end; ++position) all.push_back(input(position));
    return all;
  }
  std::vector<Tensor> inputs() { return inputs(0, input_count()); }

  /// The contents of an input that must be known at import.
  Array constant(int position, int limit_bits = list_bits) {
    const Tensor& tensor = input(position);
    return require_constant(graph, tensor, describe_input(position), limit_bits);
  }

  std::vector<int64_t> constant_integers(int position) {
    const DType type = input(position).type;
    ops::require(!is_float(type), "{} must hold integers, not {}", describe_input(position), to_string(type));
    return constant(position).integers();
  }

  /// A list of integers that may be computed from sizes that vary.
  Shape sizes(int position) {
    const std::optional<Shape> known = graph.sizes(input(position));
    return known && !is_float(input(position).type) ? *known : Shape(constant_integers(position));
  }

  /// Whether `sizes` can give the list, which it cannot if that depends on data.
  bool knows_sizes(int position) { return graph.is_constant(input(position)) || graph.sizes(input(position)); }
  /// A list of integers that may depend on data.
  ops::Elements elements(int position) { return ops::integer_elements(graph, input(position)); }

  /// A list of extents, which may depend on data.
  Shape counts(int position) {
    if (knows_sizes(position)) return sizes(position);
    Shape shape;
    for (const Expr& element : elements(position)) shape.push_back(ops::checked_count(graph, element));
    return shape;
  }

  Extent size(int position) {
    const Shape all = sizes(position);
    ops::require(all.size() == 1, "{} must hold one value, not {}", describe_input(position), all.size());
    return all[0];
  }

  int64_t constant_integer(int position) { return size(position); }

  /// Accepts an attribute that cannot change the result here.
  void accept(std::string_view name) { read_attributes_.emplace(name); }

 protected:
  /// How errors name an input.
  virtual std::string describe_input(int position) const = 0;

  Values inputs_;
  std::vector<bool> read_inputs_;
  std::set<std::string, std::less<>> read_attributes_;
};

}  // namespace nt
