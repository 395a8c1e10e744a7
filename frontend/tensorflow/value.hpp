// What an edge of a TensorFlow graph carries during import.
#pragma once

#include <functional>

#include "frontend/node.hpp"
#include "frontend/tensorflow/model.hpp"

namespace nt::tensorflow {

/// Why a node has no results. A problem flows along the edges as a value does, so it matters only if it reaches an
/// output, and one walk over the graph finds all the problems that do.
struct Problem {
  const NodeDef* unsupported = nullptr;
  std::string message;  ///< Of any other fault.
  /// A variable is written on the way here. That matters even if only the order of nodes depends on it.
  bool writes = false;
  bool undecided = false;  ///< A Switch failed, so what follows may be in a branch that would not be taken.
  std::vector<const Problem*> causes;
};

/// What SpaceToBatchND was given, so that a convolution and a BatchToSpaceND after it can be one dilated convolution.
struct Spread {
  Tensor source;
  Shape block;    ///< For the axes from 1 on.
  Shape padding;  ///< Before and after, for each of those.
  /// Set by the convolution: its dilated form, with this padding in place of `padding`.
  std::function<Tensor(const Shape&)> convolve;
};

struct Value : TypedTensor {
  using TypedTensor::TypedTensor;

  std::shared_ptr<const Spread> spread;

  // What it may be in place of a tensor.
  std::shared_ptr<const std::vector<Value>> items;  ///< A TensorList.
  const NodeDef* variable = nullptr;                ///< A handle.
  const std::vector<std::string>* texts = nullptr;  ///< Strings, in the graph that restores variables.
  const std::string* checkpoint_key = nullptr;      ///< A value that the restoring graph reads from the checkpoint.
  bool dead = false;                                ///< In the branch that a Switch does not take.
  const Problem* problem = nullptr;
};

using Values = std::vector<Value>;

}  // namespace nt::tensorflow
