// Fits the arrays that a caller gives to the inputs that a compiled model wants.
#pragma once

#include <map>

#include "graph/base/array.hpp"
#include "nettune/nettune.hpp"
#include "runtime/format/manifest.hpp"

namespace nt {

using NamedArrays = std::map<std::string, Array>;

/// A float may be rounded to a narrower float, but may not overflow or become an integer. An integer or a boolean must
/// keep its exact value. Anything else is an InputError that names the input.
Array convert_input(const std::string& name, const Array& array, DType wanted);
/// Gives the arrays in the order and the types of the ports, and adds a note on each that was converted. A missing or
/// unknown name, a wrong shape or an unsafe conversion is an InputError.
std::vector<Array> fit_inputs(const NamedArrays& arrays, const std::vector<runtime::PortInfo>& ports,
                              std::vector<std::string>& notes);

/// The arrays, which must fit the ports, as the runtime takes them.
std::vector<nettune_tensor> views_of(const std::vector<Array>& arrays, const std::vector<runtime::PortInfo>& ports);
std::vector<nettune::Port> public_ports(const std::vector<runtime::PortInfo>& ports);
DType dtype_of(const runtime::ElementType& type);

}  // namespace nt
