#include "api/outputs.hpp"
#include "cli/report/page.hpp"
#include "cli/summaries.hpp"
#include "runtime/format/replacing_file.hpp"

namespace nt::cli {
namespace {

struct ReportArguments {
  NetworkFlags network;
  std::string output;
  bool json = false;
};

void write_report(const ReportArguments& arguments) {
  const nettune::Network network = arguments.network.import_network();
  const nettune::CompileOptions options = arguments.network.with_default_log();
  check_output(arguments.output, network.state(), options.logs);
  const std::vector<WeightedTask>& tasks = network.state().partition.tasks;
  Builder builder;
  const Knowledge knowledge = gather_knowledge(tasks, options, builder);
  const Findings findings = gather_findings(tasks, knowledge);
  tell("warning", findings.warnings);
  if (findings.history.empty()) {
    tell("note", {"no task is measured for " + knowledge.target.name +
                  "\n  to tune them: " + arguments.network.tune_command({}, knowledge.wanted.threads)});
  }
  runtime::ReplacingFile file(arguments.output);
  file.append(report_page(network.state(), knowledge.target.name, findings));
  file.commit();
  if (arguments.json) return Json::object({{"output", arguments.output}, {"target", knowledge.target.name}}).print();
  print("Wrote " + arguments.output + ".\n");
}

}  // namespace

Command report_command() {
  const auto arguments = std::make_shared<ReportArguments>();
  return {"report",
          "Write a web page of what tuning gained, and where the time and the trials went",
          {"nettune report model.onnx -o report.html", "nettune report resnet-18 --log resnet.jsonl -o resnet.html"},
          arguments->network.options({{"-o,--output", "FILE.html", "The page to write", &arguments->output, true},
                                      json_option(arguments->json)}),
          [arguments] { write_report(*arguments); }};
}

}  // namespace nt::cli
