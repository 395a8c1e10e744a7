// The commands that need neither a network nor a compiled model.
#include <fmt/format.h>

#include "api/extras.hpp"
#include "cli/json.hpp"

namespace nt::cli {

Output log_command(const Arguments& arguments) {
  if (arguments.action != "best" && arguments.action != "merge") {
    throw nettune::InputError("\"" + arguments.action +
                              "\" is not an action on logs\n  the actions are best and merge");
  }
  const RewrittenLog log = rewrite_logs(arguments.compile.logs, arguments.output, arguments.action == "best");
  tell("warning", log.warnings);
  return {log, fmt::format("Wrote {}: {}, {}.\n", arguments.output, counted(log.tasks, "task"),
                           counted(log.trials, "trial"))};
}

Output models_command(const Arguments&) {
  std::vector<Row> rows{{"Name", "Dimensions", "Description"}};
  std::vector<Json> models;
  for (const auto& [name, description, dims] : builtin_networks()) {
    std::vector<std::string> settings;
    std::vector<Json> defaults;
    for (const auto& [dim, extent] : dims) {
      settings.push_back(fmt::format("{}={}", dim, extent));
      defaults.push_back({{"name", dim}, {"default", extent}});
    }
    rows.push_back({name, fmt::format("{}", fmt::join(settings, " ")), description});
    models.push_back({{"name", name}, {"description", description}, {"dims", defaults}});
  }
  return {{{"models", models}},
          format_table("lll", rows) + "Their weights are seeded, not trained. Set a dimension with --dim.\n"};
}

Output doctor_command(const Arguments& arguments) {
  const Diagnosis found = diagnose(arguments.compile, arguments.running.worker);
  const bool on_gpu = is_gpu_target(found.target);
  std::vector<std::string> features = found.features;
  if (on_gpu) features.insert(features.begin(), found.precision);
  if (features.empty()) features = {"no extensions"};
  const std::string share = !on_gpu             ? ", " + counted(found.threads, "thread")
                            : found.workers > 1 ? fmt::format(", {} of them at once", found.workers)
                                                : "";
  std::vector<Row> rows{{"Release", found.version},
                        {"Target", fmt::format("{}, using {}", found.target, fmt::join(features, " "))},
                        {"Device", found.device + share}};
  for (const FoundGpu& gpu : found.gpus) {
    rows.push_back({(gpu.architecture == "opencl" ? "opencl:" : "GPU ") + std::to_string(gpu.index),
                    fmt::format("{} ({}, {})", gpu.name, gpu.kind == "cpu" ? "a CPU" : gpu.architecture,
                                counted(gpu.multiprocessors, "multiprocessor"))});
  }
  return {found,
          format_table("ll", rows) + "A small kernel was built, run and checked. Tuning and compiling will work.\n"};
}

}  // namespace nt::cli
