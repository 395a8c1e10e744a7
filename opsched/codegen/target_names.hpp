// Reads the values of --target and --precision, as far as no compiler is needed.
#pragma once

#include "opsched/space/target.hpp"

namespace nt {

/// The usual spelling of a value of --target: "cpu" for "cpu:native", "cuda:sm_90" for "SM_90", and the like.
std::string standard_target_name(std::string name);

/// Both throw InputError.
void check_target_name(const std::string& name);
gpu::Precision parse_precision(const std::string& text, const std::string& target);

/// The device here that a GPU target's name means. Nothing if the name needs none; a Failure if it does and there is
/// none.
std::optional<runtime::GpuInfo> local_gpu(const std::string& name);

}  // namespace nt
