// What a family's code generator is asked for, and what it gives.
#pragma once

#include <string>

#include "runtime/cpu/kernel.hpp"

namespace nt {

enum class CodeForm : uint8_t {
  source,    ///< LLVM IR, CUDA C or OpenCL C.
  assembly,  ///< For CUDA, PTX.
  object,    ///< For a CPU, an object file. For a GPU, a record as runtime/gpu/code.hpp describes it.
};

struct KernelCode {
  runtime::KernelInfo info;
  std::string fingerprint;  ///< Equal for plans that give the same code.
  std::string code;
  int spilled_bytes = 0;  ///< Of one GPU thread, where the compiler tells.
};

}  // namespace nt
