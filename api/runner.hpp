// Runs a model file on named arrays.
#pragma once

#include <map>

#include "api/executor.hpp"

namespace nt {

using NamedArrays = std::map<std::string, Array>;

/// The arrays in the ports' order and types, with a note on each that was converted. A missing or unknown name, a wrong
/// shape or an unsafe conversion is an InputError.
std::vector<Array> fit_inputs(const NamedArrays& arrays, const std::vector<runtime::PortInfo>& ports,
                              std::vector<std::string>& notes);

class Runner {
 public:
  /// 0 threads means the default count.
  Runner(const std::string& path, int threads, const Host& host = nullptr)
      : executor_(make_executor(path, threads, host)) {}

  const runtime::Manifest& manifest() const { return executor_->manifest(); }
  int threads() const { return executor_->threads(); }

  /// Keeps the arrays for the runs that follow, and gives the notes of fit_inputs.
  std::vector<std::string> set_inputs(const NamedArrays& arrays);
  /// Seeded inputs that are valid for timing: small floats, and ones for all other types, which suit indices, masks
  /// and divisors alike. Should an index of one be out of range, they are zeros. It finds that out in a run, and gives
  /// that run's milliseconds.
  double generate_inputs();

  /// As Executor's.
  double run(std::span<double> step_ms = {}) { return executor_->run(step_ms); }
  const std::vector<Array>& outputs() const { return executor_->outputs(); }

 private:
  std::unique_ptr<Executor> executor_;
};

}  // namespace nt
