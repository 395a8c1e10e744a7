#include <fmt/core.h>

#include <filesystem>

#include "cli/summaries.hpp"
#include "cli/text.hpp"
#include "runtime/gpu/info.hpp"

namespace nt::cli {
namespace {

struct CompileArguments {
  NetworkFlags network;
  std::string output;
  bool json = false;
};

void compile_model(const CompileArguments& arguments) {
  const NetworkFlags& flags = arguments.network;
  const nettune::CompileReport report =
      nettune::compile(flags.import_network(), arguments.output, flags.with_default_log());
  warn_of_fallbacks(report, flags);
  std::vector<Json> tasks;
  int64_t tuned = 0;
  for (const nettune::CompiledTask& task : report.tasks) {
    tuned += task.reason.empty();
    tasks.push_back(Json::object({{"id", task.id},
                                  {"key", task.key},
                                  {"name", task.name},
                                  {"schedule", task.reason.empty() ? "tuned" : "default"},
                                  {"reason", task.reason.empty() ? Json() : Json(task.reason)}}));
  }
  if (arguments.json)
    return Json::object({{"tasks", tasks}, {"target", report.target}, {"threads", report.threads}}).print();
  print(fmt::format("Wrote {} ({}) for {}{}; {} of {} tuned.\n", arguments.output,
                    format_bytes(static_cast<int64_t>(std::filesystem::file_size(arguments.output))), report.target,
                    runtime::names_gpu(report.target) ? "" : " and " + counted(report.threads, "thread"), tuned,
                    counted(std::ssize(tasks), "task")));
}

}  // namespace

Command compile_command() {
  const auto arguments = std::make_shared<CompileArguments>();
  nettune::CompileOptions& options = arguments->network.compile;
  return {"compile",
          "Build a deployable model, with the best schedules in the logs",
          {"nettune compile model.onnx -o model.ntm",
           "nettune compile model.onnx -o model.ntm --log night.jsonl --target cpu:x86-64-v3 --strict"},
          arguments->network.options({{"-o,--output", "FILE.ntm", "The model file to write", &arguments->output, true},
                                      {"--strict", "", "Fail if a task has no tuned schedule", &options.strict},
                                      jobs_option(options.jobs),
                                      json_option(arguments->json)}),
          [arguments] { compile_model(*arguments); }};
}

}  // namespace nt::cli
