// The activations that an attribute can name, as those of recurrent layers and of fused products do.
#pragma once

#include <string>

#include "graph/ops/elementwise.hpp"

namespace nt::onnx {

/// Gives the next parameter of an activation, or the default that it is handed.
using NextParameter = std::function<double(float fallback)>;

/// The name is that of the operator, in any case. `alpha` gives its first parameter, and `beta` its second.
ops::UnaryFunction activation_named(std::string name, const NextParameter& alpha, const NextParameter& beta);

/// Hands out the values one after another, and then the defaults. Copies of the result share their position.
NextParameter in_order(std::vector<double> values);

}  // namespace nt::onnx
