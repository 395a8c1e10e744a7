#include <limits>

#include "api/show.hpp"
#include "cli/flags.hpp"
#include "cli/json.hpp"
#include "cli/text.hpp"

namespace nt::cli {
namespace {

struct ShowArguments {
  NetworkFlags network;
  int task = 0;
  std::string stage = "compute";
  bool json = false;
};

void show_task(const ShowArguments& arguments) {
  check_stage(arguments.stage);
  const NetworkFlags& flags = arguments.network;
  const auto [key, name, text, warnings, notes] =
      list_task(flags.import_network(), arguments.task, arguments.stage, flags.with_default_log());
  tell("warning", warnings);
  tell("note", notes);
  if (!arguments.json) return print(text.ends_with('\n') ? text : text + "\n");
  Json::object({{"id", arguments.task}, {"key", key}, {"name", name}, {"stage", arguments.stage}, {"text", text}})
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
