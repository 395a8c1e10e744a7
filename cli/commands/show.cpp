#include <fmt/core.h>

#include <limits>

#include "api/network.hpp"
#include "cli/flags.hpp"
#include "cli/json.hpp"
#include "cli/text.hpp"
#include "graph/base/error.hpp"

namespace nt::cli {
namespace {

struct ShowArguments {
  NetworkFlags network;
  int task = 0;
  std::string stage = "compute";
  bool json = false;
};

std::string scheduled_form(const std::vector<WeightedTask>& tasks, const ShowArguments& arguments) {
  const WeightedTask& task = tasks[arguments.task];
  Builder builder;
  const Knowledge knowledge = gather_knowledge(tasks, arguments.network.with_default_log(), builder);
  const Choice choice =
      choose_schedule(task.key, ScheduleSpace(task.task, knowledge.target), knowledge.log_or_null(), knowledge.wanted);
  tell("warning", log_warnings(knowledge, {choice.threads}));
  tell("note", {fmt::format("the {} schedule for {} is {}", choice.fallback ? "default" : "tuned",
                            knowledge.target.name, to_string(choice.schedule))});
  if (arguments.stage == "plan") return to_string(choice.plan);
  if (arguments.stage == "loops") return describe_loops(choice.plan);
  const BuildJob job{&task.task, choice.schedule};
  return arguments.stage == "source" ? builder.source(job, knowledge.target) : builder.assembly(job, knowledge.target);
}

void show_task(const ShowArguments& arguments) {
  if (!std::set<std::string>{"compute", "plan", "loops", "source", "asm"}.contains(arguments.stage)) {
    throw InputError("--stage " + arguments.stage +
                     " is unknown\n  the stages are compute, plan, loops, source and asm");
  }
  const nettune::Network network = arguments.network.import_network();
  const std::vector<WeightedTask>& tasks = network.state().partition.tasks;
  if (arguments.task >= std::ssize(tasks)) {
    throw InputError(fmt::format("there is no task {}: the network has {}, counted from 0\n  nettune tasks lists them",
                                 arguments.task, counted(std::ssize(tasks), "task")));
  }
  const WeightedTask& task = tasks[arguments.task];
  const std::string text = arguments.stage == "compute" ? to_string(task.task) : scheduled_form(tasks, arguments);
  if (!arguments.json) return print(text.ends_with('\n') ? text : text + "\n");
  Json::object(
      {{"id", arguments.task}, {"key", task.key}, {"name", task.task.name}, {"stage", arguments.stage}, {"text", text}})
      .print();
}

}  // namespace

Command show_command() {
  const auto arguments = std::make_shared<ShowArguments>();
  Option task = integer_option("--task", "The task's ID", arguments->task, 0, std::numeric_limits<int>::max());
  task.required = true;
  return {"show",
          "Print one task at some stage of its compilation",
          {"nettune show model.onnx --task 3 --stage loops", "nettune show resnet-18 --task 0 --stage asm"},
          arguments->network.options(
              {task,
               {"--stage", "STAGE", "compute (the default), plan, loops, source or asm", &arguments->stage},
               json_option(arguments->json)}),
          [arguments] { show_task(*arguments); }};
}

}  // namespace nt::cli
