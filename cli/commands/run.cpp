#include <algorithm>
#include <filesystem>

#include "api/network.hpp"
#include "api/outputs.hpp"
#include "cli/arrays/npy.hpp"
#include "cli/arrays/npz.hpp"
#include "cli/flags.hpp"
#include "cli/inputs.hpp"
#include "cli/json.hpp"
#include "cli/text.hpp"
#include "graph/base/error.hpp"
#include "runtime/format/replacing_file.hpp"

namespace nt::cli {
namespace {

struct RunArguments {
  std::string model, worker, inputs, outputs;
  int threads = 0;
  bool json = false;
};

/// Whether the file's name asks for one array (.npy). Any other name gets an archive.
bool names_one_array(const std::string& path, int64_t outputs) {
  std::string extension = std::filesystem::path(path).extension();
  std::ranges::transform(extension, extension.begin(), [](unsigned char c) { return std::tolower(c); });
  if (extension == ".npy" && outputs != 1) {
    throw InputError(path + " can hold one array, and the model has " + counted(outputs, "output") +
                     "\n  name a .npz file, which holds them all");
  }
  if (extension != ".npy" && extension != ".npz" && !extension.empty()) {
    tell("note", {path + " will be a NumPy .npz archive, whatever its name says"});
  }
  return extension == ".npy";
}

void run_model(const RunArguments& arguments) {
  check_replaceable(arguments.outputs, {arguments.model, arguments.inputs});
  Runner runner(arguments.model, arguments.threads, start_host(arguments.worker));
  const bool one_array = names_one_array(arguments.outputs, std::ssize(runner.manifest().outputs));
  runtime::ReplacingFile file(arguments.outputs);
  if (arguments.inputs.empty()) {
    runner.set_inputs({});
  } else {
    load_inputs(runner, arguments.inputs);
  }
  runner.run();

  NamedArrays outputs;
  std::vector<Row> rows;
  std::vector<Json> described;
  for (size_t i = 0; i < runner.outputs().size(); ++i) {
    const runtime::PortInfo& port = runner.manifest().outputs[i];
    const std::string type(port.type.name);
    outputs[port.name] = runner.outputs()[i];
    rows.push_back({port.name, type, to_string(port.shape)});
    described.push_back(Json::object({{"name", port.name}, {"type", type}, {"shape", port.shape}}));
    if (port.type.code == NETTUNE_BFLOAT16)
      tell("note", {"saving \"" + port.name + "\" as float32: NumPy has no bfloat16"});
  }
  file.append(one_array ? to_npy(runner.outputs()[0]) : to_npz(outputs));
  file.commit();
  if (arguments.json) return Json::object({{"outputs", described}}).print();
  print("Wrote " + arguments.outputs + ":\n" + format_table("lll", rows));
}

}  // namespace

Command run_command() {
  const auto arguments = std::make_shared<RunArguments>();
  return {"run",
          "Run a compiled model on saved inputs",
          {"nettune run model.ntm --inputs in.npz --outputs out.npz"},
          {{"FILE", "", "A compiled model (.ntm)", &arguments->model, true},
           {"--inputs", "IN.npz", "The inputs by name, or one .npy for a model with one input", &arguments->inputs},
           {"--outputs", "OUT.npz", "Gets the outputs by name, or as one .npy for a model with one output",
            &arguments->outputs, true},
           threads_option(arguments->threads),
           worker_option(arguments->worker),
           json_option(arguments->json)},
          [arguments] { run_model(*arguments); }};
}

}  // namespace nt::cli
