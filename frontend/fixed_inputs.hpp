// The inputs whose values the user fixes with --value, and which are constants from then on.
#pragma once

#include "frontend/inputs.hpp"

namespace nt {

/// A float may be rounded to a narrower float, but may not overflow or become an integer. An integer or a boolean must
/// keep its exact value. Anything else is an InputError that names the input.
Array convert_input(const std::string& name, const Array& array, DType wanted);

/// An input of the shape `if_open`, or the constant that --value makes of it. One number fills whatever shape the input
/// is declared with, and a list takes any shape of its length.
Tensor add_input(Graph& graph, const DeclaredInput& input, DType type, const Shape& if_open,
                 const ImportOptions& options);

}  // namespace nt
