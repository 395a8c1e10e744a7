// The commands that take a compiled model.
#include <fmt/format.h>

#include "api/extras.hpp"
#include "cli/json.hpp"

namespace nt::cli {
namespace {

RunOptions run_options(const Arguments& arguments) {
  RunOptions options = arguments.running;
  options.threads = arguments.compile.threads;
  options.on_note = [](const std::string& note) { tell("note", {note}); };
  return options;
}

std::string profile_table(const std::vector<StoredTask>& tasks) {
  double network_ms = 0;
  for (const StoredTask& task : tasks) network_ms += static_cast<double>(task.weight) * task.latency_ms;
  std::vector<Row> rows{{"ID", "Task", "Weight", "Latency ms", "Total ms", "GFLOP/s", "Share"}};
  for (const StoredTask& task : tasks) {
    const double ms = static_cast<double>(task.weight) * task.latency_ms;
    rows.push_back({std::to_string(task.id), task.name, grouped(task.weight), fixed_ms(task.latency_ms), fixed_ms(ms),
                    fmt::format("{:.1f}", task.flops / task.latency_ms / 1e6),
                    fmt::format("{:.1f}%", 100 * ms / network_ms)});
  }
  return format_table("rlrrrrr", rows);
}

}  // namespace

Output run_command(const Arguments& arguments) {
  const std::vector<nettune::Port> outputs = run_model_file(arguments.model, arguments.output, run_options(arguments));
  std::vector<Row> rows;
  for (const auto& [name, type, shape] : outputs) rows.push_back({name, type_name(type), format_shape(shape)});
  return {{{"outputs", outputs}}, "Wrote " + arguments.output + ":\n" + format_table("lll", rows)};
}

Output bench_command(const Arguments& arguments) {
  const Benchmark result = bench_model_file(arguments.model, arguments.runs, arguments.profile, run_options(arguments));
  const std::string summary =
      fmt::format("Median {} ms, minimum {} ms, 90th percentile {} ms; {} on {}.\n", fixed_ms(result.median_ms),
                  fixed_ms(result.min_ms), fixed_ms(result.p90_ms), counted(result.runs, "run"),
                  is_gpu_target(result.target) ? result.target : counted(result.threads, "thread"));
  return {result, (result.tasks ? profile_table(*result.tasks) : "") + summary};
}

Output inspect_command(const Arguments& arguments) {
  const ModelFacts model = inspect_model_file(arguments.model);
  std::vector<Row> facts{{"Made by", "nettune " + model.producer},
                         {"Target", model.target + (is_gpu_target(model.target)
                                                        ? ", in " + model.precision
                                                        : ", with schedules for " + counted(model.threads, "thread"))},
                         {"Needs", fmt::format("{} {}", model.architecture, fmt::join(model.features, " "))},
                         {"Memory", fmt::format("weights {}, code {}, arena {}, scratch {} a thread",
                                                format_bytes(model.weight_bytes), format_bytes(model.code_bytes),
                                                format_bytes(model.arena_bytes), format_bytes(model.scratch_bytes))}};
  for (const auto& [role, ports] : {std::pair("Input", &model.inputs), std::pair("Output", &model.outputs)}) {
    for (const auto& [name, type, shape] : *ports)
      facts.push_back({role, fmt::format("\"{}\" {} {}", name, type_name(type), format_shape(shape))});
  }
  std::vector<Row> rows{{"ID", "Task", "Weight", "Origin", "Schedule"}};
  Json json = model;
  Json& tasks = json["tasks"] = Json::array();
  for (const StoredTask& task : model.tasks) {
    rows.push_back({std::to_string(task.id), task.name, grouped(task.weight),
                    task.reason.empty() ? "tuned" : "default (" + task.reason + ")", task.schedule});
    tasks.emplace_back(origin_json(task)).update({{"weight", task.weight}, {"description", task.schedule}});
  }
  return {json, format_table("ll", facts) + "\n" + format_table("rlrll", rows)};
}

}  // namespace nt::cli
