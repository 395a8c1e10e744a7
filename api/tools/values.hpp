// Reads the value that --value gives an input.
#pragma once

#include "nettune/nettune.hpp"

namespace nt {

/// A number, "true" or "false", a list of them with commas between, or "@FILE.npy". An InputError starts with `what`.
nettune::Tensor parse_value(const std::string& what, std::string_view text);

}  // namespace nt
