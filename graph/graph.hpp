// A network as a list of tensors: inputs, constants and stages, each defined before it is used.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "graph/base/array.hpp"
#include "graph/expr/stage.hpp"

namespace nt {

struct Port {
  std::string name;  ///< Exactly as the model spells it.
  Tensor tensor;
};

class Graph {
 public:
  Tensor input(std::string name, DType type, Shape shape);
  Tensor constant(Array value);
  /// Adds a stage. The label goes into task names: a main operation gives a whole description, such as
  /// "conv2d 3x3/2 1x64x56x56 -> 128"; an elementwise one a word, such as "relu"; and a mere view nothing.
  Tensor compute(std::string label, const Shape& shape, const ElementFunction& element);
  /// Any tensor may be an output, under several names too.
  void output(std::string name, const Tensor& tensor);
  /// Makes a run fail, as at a bad index, unless every element of `condition` is true. It is no output, and is
  /// computed all the same. The error gives the label.
  void check(const std::string& label, const Tensor& condition);
  void redirect_output(size_t port, const Tensor& tensor) { outputs_[port].tensor = tensor; }

  /// Whether the tensor depends on no input.
  bool is_constant(const Tensor& tensor) const { return nodes_[tensor.id].constant; }
  /// The values of a tensor that is_constant. Computed ones are folded on demand and not kept for long unless they
  /// are small, so listing tasks touches no weights. Not for concurrent use.
  Array value(const Tensor& tensor) const;

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  /// The stages of the checks. Each is kept in memory, as an output is.
  const std::vector<int>& checks() const { return checks_; }
  int size() const { return static_cast<int>(nodes_.size()); }
  const Tensor& tensor(int id) const { return nodes_[id].stage.tensor; }
  /// Null for an input or a stored constant.
  const Stage* stage(int id) const { return nodes_[id].stage.body ? &nodes_[id].stage : nullptr; }
  const std::string& label(int id) const { return nodes_[id].label; }

  /// The files that belong to the model, besides the one that was named. No output may replace them.
  std::vector<std::string> source_files;

 private:
  struct Node {
    Stage stage;
    std::string label;
    bool constant = false;
    mutable std::optional<Array> value;
  };
  std::deque<Node> nodes_;
  /// The ids and bytes of large values that are kept, oldest first.
  mutable std::deque<std::pair<int, int64_t>> recent_;
  mutable int64_t recent_bytes_ = 0;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<int> checks_;
};

/// Runs a graph as it is written with the reference interpreter; arrays are in the order of the ports.
std::vector<Array> interpret(const Graph& graph, const std::vector<Array>& inputs);

}  // namespace nt
