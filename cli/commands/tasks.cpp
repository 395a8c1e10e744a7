#include <fmt/core.h>

#include "cli/summaries.hpp"
#include "cli/text.hpp"
#include "graph/base/error.hpp"

namespace nt::cli {
namespace {

struct TasksArguments {
  NetworkFlags network;
  bool json = false;
  bool csv = false;
};

void print_csv(const std::vector<nettune::TaskSummary>& tasks) {
  print("id,key,name,weight,flops,latency_ms,trials,failed,status\n");
  for (const nettune::TaskSummary& task : tasks) {
    print(fmt::format("{},{},{},{},{:.0f},{},{},{},{}\n", task.id, csv_text(task.key), csv_text(task.name), task.weight,
                      task.flops, task.latency_ms ? fmt::format("{}", *task.latency_ms) : "", task.trials, task.failed,
                      status_name(task.status)));
  }
}

void list_tasks(const TasksArguments& arguments) {
  if (arguments.json && arguments.csv) throw InputError("--json and --csv cannot both be given");
  const NetworkFlags& flags = arguments.network;
  const nettune::TaskTable table = flags.import_network().tasks(flags.with_default_log());
  tell("warning", table.warnings);
  if (arguments.csv) return print_csv(table.tasks);
  if (arguments.json) {
    return Json::object({{"tasks", tasks_json(table.tasks)},
                         {"estimated_ms", table.estimated_ms},
                         {"measured_ms", Json()},
                         {"trials", 0},
                         {"seconds", 0.0}})
        .print();
  }
  print(format_tasks(table));
}

}  // namespace

Command tasks_command() {
  const auto arguments = std::make_shared<TasksArguments>();
  return {"tasks",
          "List a network's tasks, with what the logs know of them",
          {"nettune tasks model.onnx", "nettune tasks bert.onnx --dim batch=1 --dim sequence=128 --log bert.jsonl"},
          arguments->network.options(
              {json_option(arguments->json), {"--csv", "", "Print the table for a spreadsheet", &arguments->csv}}),
          [arguments] { list_tasks(*arguments); }};
}

}  // namespace nt::cli
