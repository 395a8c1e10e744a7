#include "cli/flags.hpp"
#include "cli/json.hpp"
#include "cli/text.hpp"
#include "opsched/measure/self_test.hpp"
#include "runtime/version.hpp"

namespace nt::cli {
namespace {

struct DoctorArguments {
  MeasurerOptions measurer;
  std::string worker;
  bool json = false;
};

void examine(DoctorArguments arguments) {
  if (!arguments.worker.empty()) arguments.measurer.workers = {nt::Command::in_shell(arguments.worker)};
  const std::unique_ptr<Measurer> measurer = make_measurer(arguments.measurer);
  self_test(*measurer);
  const Target& target = measurer->target();
  const Setting& setting = measurer->setting();
  std::vector<Json> gpus;
  std::vector<Row> rows;
  for (const runtime::GpuInfo& gpu : measurer->gpus()) {
    gpus.push_back(Json::object({{"index", gpu.index},
                                 {"name", gpu.name},
                                 {"architecture", gpu.architecture},
                                 {"multiprocessors", gpu.multiprocessors},
                                 {"kind", std::string(gpu.is_cpu ? "cpu" : "gpu")}}));
    rows.push_back({(gpu.architecture == "opencl" ? "opencl:" : "GPU ") + std::to_string(gpu.index),
                    gpu.name + " (" + (gpu.is_cpu ? "a CPU" : gpu.architecture) + ", " +
                        counted(gpu.multiprocessors, "multiprocessor") + ")"});
  }
  if (arguments.json) {
    return Json::object({{"version", runtime::version()},
                         {"target", target.name},
                         {"features", target.features()},
                         {"device", setting.device},
                         {"threads", setting.threads},
                         {"precision", setting.precision},
                         {"gpus", gpus}})
        .print();
  }
  std::string features;
  for (const std::string& feature : target.features()) features += " " + feature;
  if (target.gpu()) features = " " + setting.precision + features;
  const int workers = measurer->capacity().workers;
  const std::string share = !target.gpu() ? ", " + counted(setting.threads, "thread")
                            : workers > 1 ? ", " + std::to_string(workers) + " of them at once"
                                          : "";
  rows.insert(rows.begin(), {{"Release", runtime::version()},
                             {"Target", target.name + ", using" + (features.empty() ? " no extensions" : features)},
                             {"Device", setting.device + share}});
  print(format_table("ll", rows) + "A small kernel was built, run and checked. Tuning and compiling will work.\n");
}

}  // namespace

Command doctor_command() {
  const auto arguments = std::make_shared<DoctorArguments>();
  return {"doctor",
          "Build, run and check one tiny kernel, and say what is missing",
          {"nettune doctor", "nettune doctor --target cuda", "nettune doctor --worker 'ssh board nettune-worker'"},
          {target_option(arguments->measurer.target), precision_option(arguments->measurer.precision),
           threads_option(arguments->measurer.threads), worker_option(arguments->worker), json_option(arguments->json)},
          [arguments] { examine(*arguments); }};
}

}  // namespace nt::cli
