#include "opsched/cpu/plan/plan.hpp"

#include <fmt/core.h>

namespace nt::cpu {

std::vector<Var> nested_axes(const Expr& reduction) {
  std::vector<Var> axes;
  for (const Expr& each : reductions_in(reduction)) axes.insert(axes.end(), each->axes.begin(), each->axes.end());
  return axes;
}

std::vector<std::string> needed_features(const Plan& plan, const Target& target) {
  std::vector<std::string> features = target.features;
  for (const std::string& extension : target.extensions) {
    const auto needs_it = [&](const StagePlan& stage) { return stage.dot && stage.dot->extension == extension; };
    if (std::ranges::any_of(plan.stages, needs_it)) features.push_back(extension);
  }
  return features;
}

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
  if (stage.dot) text += fmt::format(", dot products of {}", stage.dot->group);
  if (stage.reduction_unroll > 1) text += fmt::format(", reduction unrolled by {}", stage.reduction_unroll);
  if (stage.weight_streams > 1) text += fmt::format(", weights in {} streams", stage.weight_streams);
  if (stage.prefetch != Prefetch::none) {
    text += stage.prefetch == Prefetch::ahead ? ", prefetching ahead" : ", prefetching the next panel";
  }
  return text + (stage.prefetch_rows ? ", prefetching the next rows\n" : "\n");
}

}  // namespace nt::cpu
