// The builder's work for GPU targets.
#pragma once

#include "opsched/gpu/plan/plan.hpp"
#include "opsched/plan/code.hpp"

namespace nt::gpu {

/// For an architecture such as "sm_90". One that NVRTC does not know, or that lacks the precision, is an InputError.
Target describe_cuda_target(const std::string& architecture, Precision precision);

KernelCode generate(const Plan& plan, const Target& target, const std::string& symbol, CodeForm form);

}  // namespace nt::gpu
