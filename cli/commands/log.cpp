#include <fmt/core.h>

#include "cli/flags.hpp"
#include "cli/json.hpp"
#include "cli/text.hpp"
#include "graph/base/error.hpp"
#include "opsched/log/merge.hpp"

namespace nt::cli {
namespace {

struct LogArguments {
  std::string action, output;
  std::vector<std::string> logs;
  bool json = false;
};

void rewrite_logs(const LogArguments& arguments) {
  const bool best = arguments.action == "best";
  if (!best && arguments.action != "merge") {
    throw InputError("\"" + arguments.action + "\" is not an action on logs\n  the actions are best and merge");
  }
  const MergedLog log = merge_logs(arguments.logs, arguments.output, best ? Keep::bests : Keep::all);
  tell("warning", log.warnings);
  if (arguments.json) return Json::object({{"tasks", log.tasks}, {"trials", log.trials}}).print();
  print(fmt::format("Wrote {}: {}, {}.\n", arguments.output, counted(log.tasks, "task"), counted(log.trials, "trial")));
}

}  // namespace

Command log_command() {
  const auto arguments = std::make_shared<LogArguments>();
  return {"log",
          "Merge tuning logs, or cut them down to what compiling needs",
          {"nettune log best nettune.jsonl -o best.jsonl", "nettune log merge monday.jsonl tuesday.jsonl -o all.jsonl"},
          {{"ACTION", "", "best: only the confirmed schedules; merge: every record, once", &arguments->action, true},
           {"LOG", "", "The logs to read", &arguments->logs, true},
           {"-o,--output", "LOG", "The log to write", &arguments->output, true},
           json_option(arguments->json)},
          [arguments] { rewrite_logs(*arguments); }};
}

}  // namespace nt::cli
