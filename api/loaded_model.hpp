// Runs a model file on its caller's memory. The public Model and Python's are both made of this.
#pragma once

#include "nettune/nettune.hpp"

namespace nt {

class LoadedModel {
 public:
  /// 0 threads means the default count.
  LoadedModel(const std::string& path, int threads);
  LoadedModel(LoadedModel&&) noexcept;
  ~LoadedModel();

  /// The child of a fork has none of the model's threads, so this gives it new ones. Call it before each run, from one
  /// thread at a time.
  void adopt();
  /// The inputs are fitted as `fit_inputs` does. Threads that call this at once take turns.
  void run(const std::map<std::string, nettune_tensor>& given, const std::vector<nettune_tensor>& results);

  std::vector<nettune::Port> inputs, outputs;
  int threads = 0;

 private:
  struct Session;
  std::unique_ptr<Session> session_;
};

}  // namespace nt
