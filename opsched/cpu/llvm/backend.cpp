#include "opsched/cpu/llvm/backend.hpp"

#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>
#include <unistd.h>

#include <array>
#include <map>
#include <mutex>

#include "graph/base/error.hpp"
#include "opsched/cpu/llvm/translate.hpp"
#include "opsched/cpu/lower/lower.hpp"
#include "runtime/cpu/machine.hpp"

namespace nt::cpu {
namespace {

constexpr const char* x86_triple = "x86_64-unknown-linux-gnu";
constexpr const char* arm_triple = "aarch64-unknown-linux-gnu";
constexpr std::array x86_features{"sse4.2", "avx",     "avx2",     "fma",      "f16c",    "bmi",
                                  "bmi2",   "avx512f", "avx512vl", "avx512dq", "avx512bw"};
constexpr std::array x86_extensions{"avx512vnni", "avxvnni", "avx512bf16", "amx-int8", "amx-bf16"};
constexpr std::array arm_extensions{"dotprod", "i8mm", "bf16"};

const llvm::Target& find_backend(const std::string& triple) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  std::string error;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(triple, error);
  if (backend == nullptr) throw Failure("LLVM cannot generate code for " + triple + ": " + error);
  return *backend;
}

std::unique_ptr<llvm::MCSubtargetInfo> subtarget(const std::string& triple, const std::string& cpu) {
  return std::unique_ptr<llvm::MCSubtargetInfo>(find_backend(triple).createMCSubtargetInfo(triple, cpu, ""));
}

/// The architecture's baseline plus the listed features, so that code needs nothing that the model file omits.
llvm::TargetMachine& machine_for(const Target& target) {
  thread_local std::map<std::string, std::unique_ptr<llvm::TargetMachine>> machines;
  std::string features;
  for (const std::string& feature : target.features) features += (features.empty() ? "+" : ",+") + feature;
  std::unique_ptr<llvm::TargetMachine>& machine = machines[target.triple + features];
  if (!machine) {
    machine.reset(find_backend(target.triple)
                      .createTargetMachine(target.triple, target.triple == x86_triple ? "x86-64" : "generic", features,
                                           {}, llvm::Reloc::PIC_, std::nullopt, llvm::CodeGenOptLevel::Default));
  }
  return *machine;
}

/// Lowering has already hoisted and shared values, so this is all the optimising that the IR needs.
void promote_accumulators(llvm::Function& function) {
  std::vector<llvm::AllocaInst*> slots;
  for (llvm::Instruction& instruction : function.getEntryBlock()) {
    auto* slot = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
    if (slot != nullptr && llvm::isAllocaPromotable(slot)) slots.push_back(slot);
  }
  llvm::DominatorTree dominators(function);
  llvm::PromoteMemToReg(slots, dominators);
}

/// LLVM keeps a repeated constant as one element, and when registers run short it spends an instruction on broadcasting
/// it again. A whole vector in memory is an operand of the arithmetic itself.
void read_constants_from_memory(llvm::Function& function) {
  std::map<llvm::Constant*, llvm::GlobalVariable*> homes;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    const bool is_arithmetic = call ? call->getIntrinsicID() == llvm::Intrinsic::fmuladd : instruction.isBinaryOp();
    if (!is_arithmetic || !instruction.getType()->isFPOrFPVectorTy()) continue;
    for (llvm::Use& operand : instruction.operands()) {
      auto* constant = llvm::dyn_cast<llvm::ConstantDataVector>(operand.get());
      if (constant == nullptr || constant->isOneValue() || constant->isZeroValue()) continue;
      llvm::GlobalVariable*& home = homes[constant];
      if (home == nullptr) {
        home = new llvm::GlobalVariable(*function.getParent(), constant->getType(), true,
                                        llvm::GlobalValue::PrivateLinkage, constant, "constant");
      }
      llvm::LoadInst* value = llvm::IRBuilder<>(&instruction).CreateLoad(constant->getType(), home);
      value->setMetadata(llvm::LLVMContext::MD_invariant_load, llvm::MDNode::get(function.getContext(), {}));
      operand.set(value);
    }
  }
}

void describe_x86(Target& target, bool is_host) {
  // A virtual machine may hide features that its CPU's name implies.
  const llvm::StringMap<bool> host = is_host ? llvm::sys::getHostCPUFeatures() : llvm::StringMap<bool>();
  const auto named = subtarget(target.triple, target.model);
  const auto has = [&](const std::string& name) {
    return is_host ? host.lookup(name) : named->checkFeatures("+" + name);
  };
  if (!has("sse4.2") || !has("64bit")) {
    throw InputError("the target cpu:" + target.model + " is too old: x86 CPUs need at least x86-64-v2 (SSE 4.2)");
  }
  for (const char* feature : x86_features) {
    if (has(feature)) target.features.emplace_back(feature);
  }
  for (const char* extension : x86_extensions) {
    if (has(extension)) target.extensions.emplace_back(extension);
  }
  const bool wide = has("avx512f");
  target.vector_bytes = wide ? 64 : has("avx") ? 32 : 16;
  target.vector_registers = wide ? 32 : 16;
  target.l2_bytes = wide ? 1 << 20 : 512 << 10;
}

void describe_arm(Target& target, bool is_host) {
  target.features = {"neon"};
  target.vector_registers = 32;
  const std::vector<std::string> host = runtime::cpu_features();
  for (const std::string extension : arm_extensions) {
    const bool has_it = is_host ? std::ranges::count(host, extension) > 0
                                : subtarget(target.triple, target.model)->checkFeatures("+" + extension);
    if (has_it) target.extensions.push_back(extension);
  }
}

std::string generate_code(const Program& program, const Target& target, const std::string& symbol, CodeForm form) {
  llvm::TargetMachine& machine = machine_for(target);
  llvm::LLVMContext context;
  llvm::Module module(symbol, context);
  module.setTargetTriple(target.triple);
  module.setDataLayout(machine.createDataLayout());
  translate(program, target, symbol, module);
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr("tune-cpu", target.model);
    function.addFnAttr("prefer-vector-width", std::to_string(8 * target.vector_bytes));
    function.addFnAttr("no-builtins");
    promote_accumulators(function);
    // ARM's arithmetic reads no memory, and AVX-512's broadcasts by itself.
    if (target.triple == x86_triple && target.vector_bytes < 64) read_constants_from_memory(function);
  }

  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  if (llvm::verifyModule(module, &stream)) throw InternalError("invalid LLVM IR: " + std::string(code.substr(0, 400)));
  if (form == CodeForm::source) {
    module.print(stream, nullptr);
    return std::string(code);
  }
  llvm::legacy::PassManager passes;
  const auto type = form == CodeForm::object ? llvm::CodeGenFileType::ObjectFile : llvm::CodeGenFileType::AssemblyFile;
  if (machine.addPassesToEmitFile(passes, stream, nullptr, type))
    throw Failure("LLVM cannot write code for " + target.model);
  passes.run(module);
  return std::string(code);
}

}  // namespace

Target describe_target(const std::string& name) {
  const bool is_host = name == "cpu";
  Target target;
  if (is_host) {
    target.model = llvm::sys::getHostCPUName();
    if (target.model == "generic") target.model = runtime::cpu_target_name();
    target.triple = llvm::sys::getProcessTriple().starts_with("aarch64") ? arm_triple : x86_triple;
  } else if (name.starts_with("cpu:") && name != "cpu:generic") {  // Both architectures have one of that name.
    target.model = name.substr(4);
    for (const char* triple : {x86_triple, arm_triple}) {
      if (subtarget(triple, "")->isCPUStringValid(target.model)) target.triple = triple;
    }
  }
  if (target.triple.empty()) {
    throw InputError("the target \"" + name +
                     "\" is not known\n  use cpu for this machine, or cpu: and an LLVM CPU name, such as "
                     "cpu:x86-64-v3, cpu:x86-64-v4 or cpu:neoverse-n1");
  }
  target.is_arm() ? describe_arm(target, is_host) : describe_x86(target, is_host);
  if (is_host && sysconf(_SC_LEVEL1_DCACHE_SIZE) > 0) target.l1_bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE);
  if (is_host && sysconf(_SC_LEVEL2_CACHE_SIZE) > 0) target.l2_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return target;
}

KernelCode generate(const Plan& plan, const Target& target, const std::string& symbol, CodeForm form) {
  const Program program = lower(plan);
  Target used = target;
  used.features = needed_features(plan, target);
  return {kernel_info(program, symbol), fingerprint(program), generate_code(program, used, symbol, form)};
}

}  // namespace nt::cpu
