#include "cli/flags.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/text.hpp"
#include "graph/base/error.hpp"
#include "graph/base/shape.hpp"
#include "opsched/codegen/builder.hpp"
#include "runtime/cpu/machine.hpp"
#include "runtime/cpu/thread_pool.hpp"
#include "runtime/gpu/info.hpp"

namespace nt::cli {
namespace {

/// Splits at the last "=", as a tensor's name may hold one.
template <typename Value, typename Parse>
void assign(const std::string& flag, const std::string& text, const char* example, std::map<std::string, Value>& values,
            const Parse& parse) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals == 0) {
    throw InputError(fmt::format("{} {} lacks a name\n  write it as: {} {}", flag, text, flag, example));
  }
  const Value value = parse(flag + " " + text, std::string_view(text).substr(equals + 1));
  const auto entry = values.try_emplace(text.substr(0, equals), value).first;
  if (entry->second != value) throw InputError(fmt::format("{} gives \"{}\" two different values", flag, entry->first));
}

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) || std::string_view("_-./:=,+@").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

}  // namespace

Option integer_option(const std::string& name, std::string help, int& destination, int least, int most) {
  return {name, "N", std::move(help), [name, &destination, least, most](const std::string& text) {
            destination = static_cast<int>(parse_integer(name, text, least, most));
          }};
}

Option target_option(std::string& target) {
  return {"--target", "T",
          "cpu (this one; the default), cpu:NAME such as cpu:x86-64-v3, cuda, cuda:sm_90, opencl or opencl:N",
          [&target](const std::string& text) { target = standard_target_name(text); }};
}

Option precision_option(std::string& precision) {
  return {"--precision", "P", "fp32 (the default); for CUDA's tensor cores, tf32 or fp16", &precision};
}

Option threads_option(int& threads) {
  return integer_option("--threads", "Default: the physical cores that this process may use", threads, 1,
                        runtime::max_threads);
}

Option worker_option(std::string& command) {
  return {"--worker", "COMMAND", "Use the worker that this shell command starts: ssh board nettune-worker", &command};
}

Option jobs_option(int& jobs) {
  return integer_option("--jobs", "Parallel builds; default: one for each core", jobs, 1, runtime::max_threads);
}

Option json_option(bool& json) { return {"--json", "", "Print one JSON object in place of the text", &json}; }

std::vector<Option> NetworkFlags::options(std::vector<Option> more) {
  std::vector<Option> all{
      {"MODEL", "", "An ONNX file, a frozen TensorFlow graph, a SavedModel folder, or a built-in network", &model,
       true},
      target_option(compile.target),
      precision_option(compile.precision),
      threads_option(compile.threads),
      {"--shape", "NAME=1x3x224x224", "Fix an input's shape; repeatable",
       [this](const std::string& text) { assign("--shape", text, "input=1x3x224x224", import.shapes, parse_shape); }},
      {"--dim", "NAME=N", "Fix a symbolic dimension; repeatable",
       [this](const std::string& text) {
         assign("--dim", text, "batch=1", import.dims, [](const std::string& what, std::string_view value) {
           return parse_integer(what, value, 0, max_elements);
         });
       }},
      {"--output-name", "NAME", "Choose the graph's outputs; repeatable", &import.output_names},
      {"--signature", "NAME", "Of a SavedModel; default: serving_default", &import.signature},
      {"--log", "FILE", "A tuning log; repeatable. Default: " + default_log + ", if it exists", &compile.logs}};
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

nettune::Network NetworkFlags::import_network() const {
  nettune::Network network = nettune::import_model(model, import);
  tell("note", network.notes());
  return network;
}

nettune::CompileOptions NetworkFlags::with_default_log() const {
  nettune::CompileOptions options = compile;
  if (options.logs.empty()) options.logs = nettune::default_logs();
  return options;
}

std::string NetworkFlags::tune_command(const std::vector<int>& tasks, int threads) const {
  std::string line = "nettune tune " + shell_word(model);
  for (const auto& [name, shape] : import.shapes) line += " --shape " + shell_word(name + "=" + to_string(shape));
  for (const auto& [name, extent] : import.dims) line += " --dim " + shell_word(name + "=" + std::to_string(extent));
  for (const std::string& name : import.output_names) line += " --output-name " + shell_word(name);
  if (!import.signature.empty()) line += " --signature " + shell_word(import.signature);
  if (compile.target != "cpu") line += " --target " + shell_word(compile.target);
  if (compile.precision != "fp32") line += " --precision " + compile.precision;
  if (!runtime::names_gpu(compile.target) && threads != runtime::default_thread_count())
    line += " --threads " + std::to_string(threads);
  for (const std::string& log : with_default_log().logs) line += " --log " + shell_word(log);
  for (const std::string& worker : workers) line += " --worker " + shell_word(worker);
  for (size_t i = 0; i < tasks.size(); ++i) line += (i == 0 ? " --tasks " : ",") + std::to_string(tasks[i]);
  return line;
}

}  // namespace nt::cli
