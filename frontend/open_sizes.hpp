// Works out the sizes that the user has left open beside ones that vary, where the model makes them clear.
#pragma once

#include <functional>

#include "frontend/inputs.hpp"

namespace nt {

/// The graph, if every open extent follows from the others: because the model needs it to equal them, or because it is
/// the length that a cache grows to, as a decoder's mask is.
std::optional<Graph> import_with_open_sizes(const OpenShapes& open, const ImportOptions& options,
                                            const std::function<Graph(const ImportOptions&)>& import);

/// The axis along which `after` is longer than `before`, if they look like a cache at two steps.
std::optional<size_t> growing_axis(const Tensor& before, const Tensor& after);

}  // namespace nt
