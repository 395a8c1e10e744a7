#include "runtime/model.hpp"

#include "runtime/cpu/machine.hpp"
#include "runtime/error.hpp"
#include "runtime/gpu/model.hpp"

namespace nt::runtime {
namespace {

std::vector<PortInfo> at_their_largest(std::vector<PortInfo> ports, const Manifest& manifest) {
  for (PortInfo& port : ports) port.shape = manifest.largest_shape(port);
  return ports;
}

}  // namespace

Model::Model(const std::string& path, int device)
    : file_(open_model_file(path)),
      largest_inputs_(at_their_largest(manifest().inputs, manifest())),
      largest_outputs_(at_their_largest(manifest().outputs, manifest())) {
  if (device < -1) throw Error(NETTUNE_INVALID_ARGUMENT, "a device's index cannot be " + std::to_string(device));
  if (names_gpu(manifest().target)) {
    gpu_ = std::make_shared<const GpuModel>(file_, path, device);
    file_ = {.manifest = std::move(file_.manifest)};  // The device has the weights and the code now.
    return;
  }
  if (device > 0) throw Error(NETTUNE_INVALID_ARGUMENT, path + " was compiled for the CPU, which is device 0");
  if (const auto need = unmet_need(manifest().architecture, manifest().features, cpu_architecture(), cpu_features())) {
    throw Error(NETTUNE_UNSUPPORTED_DEVICE, path + " was compiled for " + manifest().target + " and cannot run here: " +
                                                *need + "\n  compile it again with a --target that suits this machine");
  }
  enable_matrix_tiles(manifest().features);
  if (manifest().tasks.empty()) return;
  library_.emplace(file_.code);
  for (const TaskInfo& task : manifest().tasks) kernels_.push_back(library_->kernel(task.kernel));
}

}  // namespace nt::runtime
