#include "cli/advice.hpp"

#include <fmt/format.h>

#include "api/extras.hpp"
#include "api/text/tables.hpp"

namespace nt::cli {
namespace {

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

std::string tune_line(const Arguments& arguments, const std::vector<int>& tasks, int threads) {
  const nettune::ImportOptions& import = arguments.import;
  const nettune::CompileOptions& compile = arguments.compile;
  std::string line = "nettune tune " + shell_word(arguments.model);
  for (const auto& [name, shape] : import.shapes) {
    std::string text;
    for (const nettune::Sizes& sizes : shape) text += (text.empty() ? "" : "x") + format_sizes(sizes);
    line += " --shape " + shell_word(name + "=" + (shape.empty() ? "scalar" : text));
  }
  for (const auto& [name, sizes] : import.dims) line += " --dim " + shell_word(name + "=" + format_sizes(sizes));
  for (const auto& [name, sizes] : import.typical)
    line += " --typical " + shell_word(fmt::format("{}={}", name, fmt::join(sizes, ",")));
  for (const auto& [input, output] : import.state) line += " --state " + shell_word(input + "=" + output);
  for (const auto& [name, value] : arguments.values) line += " --value " + shell_word(name + "=" + value);
  if (import.max_count) line += " --max-count " + std::to_string(*import.max_count);
  for (const std::string& name : import.output_names) line += " --output-name " + shell_word(name);
  if (!import.signature.empty()) line += " --signature " + shell_word(import.signature);
  if (compile.target != "cpu") line += " --target " + shell_word(compile.target);
  if (compile.precision != "fp32") line += " --precision " + compile.precision;
  if (!is_gpu_target(compile.target) && threads != default_threads()) line += " --threads " + std::to_string(threads);
  for (const std::string& log : compile.logs.empty() ? nettune::default_logs() : compile.logs)
    line += " --log " + shell_word(log);
  for (const std::string& worker : arguments.tuning.workers) line += " --worker " + shell_word(worker);
  return tasks.empty() ? line : fmt::format("{} --tasks {}", line, fmt::join(tasks, ","));
}

void warn_of_fallbacks(const nettune::CompileReport& report, const Arguments& arguments) {
  tell("warning", report.warnings);
  std::vector<int> ids;
  for (const nettune::CompiledTask& task : report.tasks) {
    if (!task.reason.empty()) ids.push_back(task.id);
  }
  if (ids.empty()) return;
  tell("warning", {fmt::format("{} of {} tasks use default schedules; the model is correct but may be slower{}\n"
                               "  to tune them: {}",
                               ids.size(), report.tasks.size(), fallback_lines(report.tasks),
                               tune_line(arguments, ids.size() == report.tasks.size() ? std::vector<int>() : ids,
                                         report.threads))});
}

}  // namespace nt::cli
