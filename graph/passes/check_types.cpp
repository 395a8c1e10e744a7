#include <fmt/core.h>

#include "graph/base/error.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/passes/partition.hpp"
#include "graph/passes/passes.hpp"

namespace nt {

void check_types(Dataflow& flow) {
  for (const int id : flow.order) {
    visit(flow.stages.at(id).body, [&](const Expr& node) {
      if (!flow.target->missing_types.contains(node.type())) return true;
      throw InputError(
          fmt::format("the model uses {} in \"{}\", and the device does not have that type\n"
                      "  export the model without it, or choose another --target",
                      to_string(node.type()), name_task(flow, {id})));
    });
  }
}

}  // namespace nt
