// Times fixed schedules against the FMA peak and the analytic estimate, with no search: the tool for work on sketches,
// lowering and the cost model.
//
//   nettune-bench-kernels MODEL THREADS                        every task's default
//   nettune-bench-kernels MODEL THREADS TASK CHANGES...        and, paired with it, each "rows=7,vectors=4"
//
// A first argument such as cpu:x86-64-v3 chooses the target. The peak stays that of the machine's widest vectors.
#include <fmt/core.h>

#include <sstream>

#include "bench/peak.hpp"
#include "frontend/load.hpp"
#include "graph/passes/partition.hpp"
#include "models/models.hpp"
#include "opsched/measure/measurer.hpp"
#include "opsched/plan/cost.hpp"
#include "opsched/space/space.hpp"

namespace nt {
namespace {

/// A word without "=" names another sketch, whose knobs start from the same values or else their first.
Schedule changed(Schedule schedule, const ScheduleSpace& space, const std::string& changes) {
  std::istringstream words(changes);
  for (std::string word; std::getline(words, word, ',');) {
    if (const size_t sign = word.find('='); sign != std::string::npos) {
      schedule.knobs[word.substr(0, sign)] = std::stoll(word.substr(sign + 1));
      continue;
    }
    for (const SketchSpace& sketch : space.sketches()) {
      if (sketch.sketch != word) continue;
      Schedule other{word, sketch.version, {}};
      for (const Knob& knob : sketch.knobs) {
        other.knobs[knob.name] = schedule.knobs.value_or(knob.name, knob.values[0]);
      }
      schedule = other;
    }
  }
  return schedule;
}

void run(std::vector<std::string> arguments) {
  std::string target = "cpu";
  if (!arguments.empty() && arguments[0].starts_with("cpu:")) {
    target = arguments[0];
    arguments.erase(arguments.begin());
  }
  if (arguments.size() < 2) throw std::invalid_argument("usage: [TARGET] MODEL THREADS [TASK CHANGES...]");
  const std::string& model = arguments[0];
  const Partition parts = partition(is_builtin(model) ? build_builtin(model, {}) : load_model_file(model, {}));
  const int threads = std::stoi(arguments[1]);
  const auto measurer =
      make_measurer({.target = target, .threads = threads, .weight_bytes = weight_bytes(parts.tasks)});
  const double peak = threads * nettune_bench_peak_gflops();
  fmt::print("FMA peak: {:.1f} GFLOP/s\n", peak);
  double total_ms = 0;
  for (size_t id = 0; id < parts.tasks.size(); ++id) {
    if (arguments.size() > 2 && id != std::stoul(arguments[2])) continue;
    const WeightedTask& entry = parts.tasks[id];
    const ScheduleSpace space(entry.task, measurer->target());
    const Schedule base = space.default_schedule(threads);
    const Measurement first = measurer->measure_default(entry);
    const auto report = [&](const std::string& name, const Schedule& schedule, const Measurement& result, double ms) {
      if (result.outcome != Outcome::ok) return fmt::print("{}: {}\n", name, result.error);
      const PlanCost cost = estimate_cost(std::get<Plan>(space.plan(schedule)), measurer->target(), threads);
      fmt::print("{:<52} {:7.3f} ms {:4.0f}% of peak {:5.2f} Mcycles/ms  {}\n", name, ms,
                 100 * flop_count(entry.task) / (ms * 1e6) / peak, cost.cycles / ms / 1e6, to_string(schedule));
    };
    report(fmt::format("{:2} {} x{}", id, entry.task.name, entry.weight), base, first, first.timing.ms);
    total_ms += first.timing.ms * static_cast<double>(entry.weight);
    for (size_t i = 3; i < arguments.size(); ++i) {
      const Schedule schedule = changed(base, space, arguments[i]);
      const Measurement result = measurer->compare(entry, schedule, base, Comparison::Kind::confirmation);
      report("   " + arguments[i], schedule, result, result.timing.ratio * first.timing.ms);
    }
  }
  fmt::print("Total: {:.2f} ms\n", total_ms);
}

}  // namespace
}  // namespace nt

int main(int argc, char** argv) {
  try {
    nt::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
