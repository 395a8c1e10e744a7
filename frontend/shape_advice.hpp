// Suggests flags for the extents that a model leaves open. They are guesses, and each is tried before it is offered.
#pragma once

#include <functional>

#include "frontend/options.hpp"

namespace nt {

/// Gives what `import` does. If that throws OpenShapes, it throws an InputError with flags that `import` accepts, or
/// with flags to fill in if it accepts no guess.
Graph import_or_advise(const ImportOptions& options, const std::function<Graph(const ImportOptions&)>& import);

}  // namespace nt
