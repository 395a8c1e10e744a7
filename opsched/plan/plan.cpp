#include "opsched/plan/plan.hpp"

#include <fmt/core.h>

#include "graph/expr/print.hpp"

namespace nt {
namespace {

std::string describe_loops(const Plan& plan, const StagePlan& stage, Printer& print) {
  std::string text = "  computed whole\n";
  if (stage.place) {
    text = fmt::format("  computed inside {} loops of {}\n", stage.place->depth, plan.stages[stage.place->stage].name);
  }
  if (stage.gpu.work.index() > 0)
    return (stage.place ? "  kept in shared memory; " : "  ") + to_string(stage.gpu) + "\n";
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

}  // namespace

std::vector<std::string> tensor_names(const Plan& plan) {
  std::vector<std::string> names;
  for (const Operand& operand : plan.operands) {
    names.push_back((operand.packing ? "packed" : "in") + std::to_string(names.size()));
  }
  names.resize(names.size() + plan.stages.size());
  for (const StagePlan& stage : plan.stages) names[stage.tensor.id] = stage.name;
  return names;
}

std::string to_string(const Plan& plan) {
  Printer print(tensor_names(plan));
  std::string text;
  for (const Operand& operand : plan.operands) {
    text += fmt::format("{}: {} {}, from t{}\n", print(operand.tensor), to_string(operand.tensor.type),
                        to_string(operand.tensor.shape), operand.input);
  }
  for (const StagePlan& stage : plan.stages) {
    text += fmt::format("for {}\n", print.declare(stage.axes, "i"));
    text += fmt::format("  {}[{}] = {}\n", stage.name, print(stage.store), print(stage.body));
    if (stage.detour) {
      text += fmt::format("  but where {}\n    it is {}\n", print(stage.detour->test), print(stage.detour->body));
    }
    text += describe_loops(plan, stage, print);
  }
  return text;
}

}  // namespace nt
