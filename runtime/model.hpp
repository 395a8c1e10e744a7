// A loaded model: immutable, and shared between threads.
#pragma once

#include <optional>

#include "runtime/cpu/library.hpp"
#include "runtime/format/container.hpp"

namespace nt::runtime {

struct GpuModel;

class Model {
 public:
  /// The file and the machine are checked before any code is loaded. `device` is a GPU's index; -1 for the default.
  explicit Model(const std::string& path, int device = -1);

  const Manifest& manifest() const { return file_.manifest; }
  /// The ports as users see them, with their largest shapes in place of their capacities.
  const std::vector<PortInfo>& largest_inputs() const { return largest_inputs_; }
  const std::vector<PortInfo>& largest_outputs() const { return largest_outputs_; }
  /// Empty for a GPU model.
  std::string_view weights() const { return file_.weights; }
  const LoadedKernel& kernel(int task) const { return kernels_[task]; }
  /// Null for a CPU model.
  const GpuModel* gpu() const { return gpu_.get(); }

 private:
  ModelFile file_;
  std::vector<PortInfo> largest_inputs_, largest_outputs_;
  std::optional<Library> library_;  ///< A model whose outputs are all empty has no code.
  std::vector<LoadedKernel> kernels_;
  std::shared_ptr<const GpuModel> gpu_;
};

}  // namespace nt::runtime
