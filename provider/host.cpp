#include "provider/host.hpp"

#include "graph/base/error.hpp"

namespace nt::provider {

void Host::check(ort::Status* status) const {
  if (status) throw Failure(invoke(ort::GetErrorMessage, own(status, ort::ReleaseStatus).get()));
}

nettune_tensor Host::view(const ort::Value* value) const {
  nettune_tensor tensor{.data = const_cast<void*>(get(ort::GetTensorData, value)), .memory = NETTUNE_HOST};
  tensor.rank =
      static_cast<int32_t>(get(ort::GetTensorElementTypeAndShapeDataReference, value, &tensor.type, &tensor.shape));
  return tensor;
}

void* Host::make_output(ort::KernelContext* context, size_t index, std::span<const int64_t> shape) const {
  return get(ort::GetTensorMutableData, get(ort::KernelContext_GetOutput, context, index, shape.data(), shape.size()));
}

void Host::log(ort::Level level, const std::string& message) const {
  call(ort::Logger_LogMessage, logger_, level, message.c_str(), "nettune", 0, "");
}

}  // namespace nt::provider
