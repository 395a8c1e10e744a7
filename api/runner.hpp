// Runs a model file again and again on the same inputs, in this process or in a worker.
#pragma once

#include <span>

#include "api/inputs.hpp"
#include "opsched/process/child.hpp"

namespace nt {

class Runner {
 public:
  virtual ~Runner() = default;

  virtual const runtime::Manifest& manifest() const = 0;
  virtual int threads() const = 0;
  /// Gives the milliseconds that the run took where it ran. `step_ms`, unless empty, gets the time of each step.
  virtual double run(std::span<double> step_ms) = 0;
  /// In the model's order. The next run overwrites them.
  virtual const std::vector<Array>& outputs() = 0;

  /// Keeps the arrays for the runs that follow, and gives the notes of fit_inputs.
  std::vector<std::string> set_inputs(const NamedArrays& arrays);
  /// Makes up inputs that are valid for timing, runs the model once on them, and gives that run's milliseconds. Floats
  /// are small and seeded. Other types are all ones, which suits masks and divisors, or else all zeros if the run finds
  /// that an index of one is out of range.
  double generate_inputs();

 private:
  /// Keeps arrays that fit the model's inputs.
  virtual void bind(std::vector<Array> inputs) = 0;
};

/// A nettune-worker that holds whole models, or null for this process.
using Host = std::shared_ptr<Child>;

Host start_host(const Command& command);
/// 0 threads means the host's default count.
std::unique_ptr<Runner> make_runner(const std::string& path, int threads, const Host& host);

}  // namespace nt
