#include "opsched/cpu/plan/plan.hpp"

#include <fmt/core.h>

namespace nt::cpu {

std::string describe_tiling(const Plan& plan, const StagePlan& stage, Printer& print) {
  std::string text = "  computed whole\n";
  if (stage.place) {
    text = fmt::format("  computed inside {} loops of {}\n", stage.place->depth, plan.stages[stage.place->stage].name);
  }
  for (const Loop& loop : stage.loops) {
    text += fmt::format("  {}for {} step {}\n", loop.parallel ? "parallel " : "", print(Index(stage.axes[loop.axis])),
                        loop.step);
  }
  text += "  tile";
  for (size_t a = 0; a < stage.axes.size(); ++a) {
    if (stage.tile[a] > 1) text += fmt::format(" {}:{}", print(Index(stage.axes[a])), stage.tile[a]);
  }
  if (stage.lanes > 1) {
    text += fmt::format(", {} lanes along {}", stage.lanes,
                        stage.vector_axis < 0 ? "the reduction" : print(Index(stage.axes[stage.vector_axis])));
  }
  if (stage.reduction_unroll > 1) text += fmt::format(", reduction unrolled by {}", stage.reduction_unroll);
  if (stage.weight_streams > 1) text += fmt::format(", weights in {} streams", stage.weight_streams);
  if (stage.prefetch != Prefetch::none) {
    text += stage.prefetch == Prefetch::ahead ? ", prefetching ahead" : ", prefetching the next panel";
  }
  return text + (stage.prefetch_rows ? ", prefetching the next rows\n" : "\n");
}

}  // namespace nt::cpu
