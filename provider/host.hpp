// The ONNX Runtime that has loaded the provider: calls into it, and its log.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "nettune/runtime.h"
#include "provider/ort_interface.hpp"

namespace nt::provider {

/// It is a value, since one process may hold several copies of ONNX Runtime.
class Host {
 public:
  explicit Host(void* const* table) : table_(table) { provider_table_ = invoke(ort::GetEpApi); }

  /// Gives whatever the function gives.
  template <typename Result, typename... Parameters>
  Result invoke(ort::Slot<Result, Parameters...> slot, std::type_identity_t<Parameters>... arguments) const {
    void* function = (slot.is_for_providers ? provider_table_ : table_)[slot.place];
    return reinterpret_cast<typename decltype(slot)::Function>(function)(arguments...);
  }

  /// Throws Failure if the function reports one.
  template <typename... Parameters>
  void call(ort::Call<Parameters...> slot, std::type_identity_t<Parameters>... arguments) const {
    check(invoke(slot, arguments...));
  }

  /// Gives what the function writes to its last parameter.
  template <typename... Parameters, typename... Arguments>
  auto get(ort::Call<Parameters...> slot, Arguments... arguments) const {
    std::remove_pointer_t<std::tuple_element_t<sizeof...(Arguments), std::tuple<Parameters...>>> result{};
    call(slot, arguments..., &result);
    return result;
  }

  template <typename Owner, typename Item>
  std::vector<const Item*> list(ort::List<Owner, Item> functions, const Owner* owner) const {
    std::vector<const Item*> items(get(functions.count, owner));
    if (!items.empty()) call(functions.items, owner, items.data(), items.size());
    return items;
  }

  /// Takes over an object that `release` frees.
  template <typename Object>
  std::shared_ptr<Object> own(Object* object, ort::Slot<void, Object*> release) const {
    return {object, [host = *this, release](Object* owned) { host.invoke(release, owned); }};
  }

  /// It points into the value.
  nettune_tensor view(const ort::Value* value) const;
  /// Makes an output of the running node, and gives its memory.
  void* make_output(ort::KernelContext* context, size_t index, std::span<const int64_t> shape) const;

  /// From now on, messages go to this session's log.
  void log_to(const ort::Logger* logger) { logger_ = logger; }
  void log(ort::Level level, const std::string& message) const;

 private:
  void check(ort::Status* status) const;

  void* const* table_;
  void* const* provider_table_ = nullptr;
  const ort::Logger* logger_ = nullptr;
};

}  // namespace nt::provider
