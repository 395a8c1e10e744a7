// In place of the LLVM backend, in a build for GPUs alone.
#include "graph/base/error.hpp"
#include "opsched/cpu/llvm/backend.hpp"

namespace nt::cpu {
namespace {

[[noreturn]] void refuse() {
  throw InputError(
      "this build of nettune has no CPU targets, as it was made without LLVM\n  use --target cuda or opencl");
}

}  // namespace

Target describe_target(const std::string&) { refuse(); }
KernelCode generate(const Plan&, const Target&, const std::string&, CodeForm) { refuse(); }
Linked link_library(const std::vector<std::string>&) { refuse(); }

}  // namespace nt::cpu
