#include "api/show.hpp"

#include <fmt/core.h>

#include "api/network.hpp"
#include "graph/base/error.hpp"

namespace nt {

void check_stage(const std::string& stage) {
  if (std::set<std::string>{"compute", "plan", "loops", "source", "asm"}.contains(stage)) return;
  throw InputError("--stage " + stage + " is unknown\n  the stages are compute, plan, loops, source and asm");
}

Listing list_task(const nettune::Network& network, int id, const std::string& stage,
                  const nettune::CompileOptions& options) {
  const std::vector<WeightedTask>& tasks = network.state().partition.tasks;
  if (id >= std::ssize(tasks)) {
    throw InputError(
        fmt::format("there is no task {}: the network has {} task{}, counted from 0\n  nettune tasks lists them", id,
                    tasks.size(), tasks.size() == 1 ? "" : "s"));
  }
  const WeightedTask& task = tasks[id];
  if (stage == "compute") return {task.key, task.task.name, to_string(task.task)};

  Builder builder;
  const Knowledge knowledge = gather_knowledge(tasks, options, builder);
  const Choice choice =
      choose_schedule(task.key, ScheduleSpace(task.task, knowledge.target), knowledge.log_or_null(), knowledge.wanted);
  const BuildJob job{&task.task, choice.schedule};
  const std::string text = stage == "plan"     ? to_string(choice.plan)
                           : stage == "loops"  ? describe_loops(choice.plan)
                           : stage == "source" ? builder.source(job, knowledge.target)
                                               : builder.assembly(job, knowledge.target);
  const std::string note = fmt::format("the {} schedule for {} is {}", choice.fallback ? "default" : "tuned",
                                       knowledge.target.name, to_string(choice.schedule));
  return {task.key, task.task.name, text, log_warnings(knowledge, {choice.threads}), {note}};
}

}  // namespace nt
