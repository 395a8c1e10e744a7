#include "provider/part_compiler.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>

#include "api/network.hpp"
#include "api/text/tables.hpp"
#include "api/text/text.hpp"
#include "api/tuning/scratch_folder.hpp"
#include "frontend/mapped_file.hpp"
#include "graph/base/hash.hpp"
#include "runtime/cpu/machine.hpp"

namespace nt::provider {
namespace {

namespace fs = std::filesystem;

/// A part whose share of the time is shorter would spend it all on starting up.
constexpr double least_tuning_seconds = 1;

/// Changes with every build of nettune, and not just with every release.
std::string library_digest() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&library_digest), &library);
  return wide_hash(MappedFile(library.dli_fname).bytes());
}

const std::string& this_build() {
  static const std::string digest = library_digest();
  return digest;
}

nettune::CompileOptions with_existing_logs(nettune::CompileOptions options) {
  std::erase_if(options.logs, [](const std::string& log) { return !fs::exists(log); });
  return options;
}

}  // namespace

PartCompiler::PartCompiler(const Host& host, Settings settings) : host_(host), settings_(std::move(settings)) {
  const nettune::CompileOptions& options = settings_.compiling;
  try {
    circumstances_ = fmt::format("{} {} {} {} {} {} {} {}", this_build(), runtime::cpu_model(),
                                 fmt::join(runtime::cpu_features(), ","), default_threads(), options.threads,
                                 options.target, options.precision, settings_.tuning_seconds.has_value());
    if (!settings_.cache.empty()) cache_.emplace(settings_.cache, settings_.cache_bytes);
  } catch (const std::runtime_error& error) {
    host_.log(ort::Level::warning, fmt::format("nettune keeps no compiled models: {}\n  give the option \"cache\" "
                                               "a folder of your own",
                                               error.what()));
  }
}

std::string PartCompiler::key_of(const std::string& digest, const std::string& entry) const {
  std::string all = fmt::format("{} {} {}", circumstances_, digest, entry);
  for (const std::string& log : with_existing_logs(settings_.compiling).logs) all += wide_hash(MappedFile(log).bytes());
  return wide_hash(all);
}

SharedModel PartCompiler::find(const std::string& digest, const std::string& entry) const {
  return cache_ ? cache_->find(key_of(digest, entry)) : nullptr;
}

void PartCompiler::tune_if_wanted(const nettune::Network& network, const Part& part) const {
  const nettune::CompileOptions& options = settings_.compiling;
  const double share = part.model.graph().node_size() / static_cast<double>(nodes_);
  const double seconds = settings_.tuning_seconds.value_or(0) * share;
  if (seconds < least_tuning_seconds) return;
  const auto is_untried = [](const nettune::TaskSummary& task) { return task.trials == 0; };
  if (std::ranges::none_of(network.tasks(with_existing_logs(options)).tasks, is_untried)) return;
  host_.log(ort::Level::info, fmt::format("nettune tunes {} for {}", part.name(), format_duration(seconds)));
  try {
    const nettune::TuneReport report = nettune::tune(network, {.target = options.target,
                                                               .threads = options.threads,
                                                               .logs = options.logs,
                                                               .seconds = seconds,
                                                               .precision = options.precision});
    for (const std::string& warning : report.table.warnings) host_.log(ort::Level::warning, warning);
  } catch (const nettune::Error& error) {
    host_.log(ort::Level::warning, fmt::format("nettune could not tune {}: {}", part.name(), error.what()));
  }
}

SharedModel PartCompiler::compile(const Part& part, const std::string& digest, const Sizing& sizing) const {
  const nettune::Network network = import_from_memory(part.with_shapes(sizing.shapes), part.weights, sizing.options);
  tune_if_wanted(network, part);
  // It is taken first, so that a log that grows meanwhile does not seem to have been used.
  const std::string key = cache_ ? key_of(digest, sizing.entry) : "";
  const nettune::CompileOptions options = with_existing_logs(settings_.compiling);
  const BuiltNetwork built = build_network(network, options);
  const std::vector<nettune::CompiledTask>& tasks = built.report.tasks;
  const auto tuned = std::ranges::count(tasks, "", &nettune::CompiledTask::reason);
  host_.log(ort::Level::info, fmt::format("nettune compiled {} for {}, with {} of {} tuned", part.name(), sizing.text,
                                          tuned, counted(std::ssize(tasks), "task")));
  for (const std::string& warning : built.report.warnings) host_.log(ort::Level::warning, warning);
  if (!options.logs.empty() && tuned < std::ssize(tasks)) {
    host_.log(
        ort::Level::warning,
        fmt::format("nettune has default schedules for {} of {} in {}; they are correct but may be slower{}\n"
                    "  the option \"time\" tunes them. If the log was made from the model's file, give the "
                    "sizes that it was made with as \"dims\", and turn ONNX Runtime's graph optimisations off",
                    std::ssize(tasks) - tuned, counted(std::ssize(tasks), "task"), part.name(), fallback_lines(tasks)));
  }
  try {
    if (cache_) return cache_->add(key, built.save);
  } catch (const std::runtime_error& error) {
    host_.log(ort::Level::warning, fmt::format("nettune could not keep a compiled model: {}", error.what()));
  }
  const ScratchFolder folder;
  built.save(folder / "part.ntm");
  return std::make_shared<const runtime::Model>(folder / "part.ntm");
}

}  // namespace nt::provider
