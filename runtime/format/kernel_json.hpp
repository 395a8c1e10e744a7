// A kernel's description as JSON. It includes the JSON library, so it is only for the files that do so anyway.
#pragma once

#include "runtime/cpu/kernel.hpp"
#include "runtime/format/exact_json.hpp"

namespace nt::runtime {

// These are keys of the model file, so one that is added must be optional.
NT_JSON_FIELDS(KernelInfo, symbol, phase_items, workspace_bytes, scratch_bytes, phase_threads, checks_indices)

}  // namespace nt::runtime
