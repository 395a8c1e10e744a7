#include "runtime/cpu/library.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>

#include "runtime/descriptor.hpp"
#include "runtime/error.hpp"

namespace nt::runtime {
namespace {

/// Given a path that it has seen before, dlopen returns the library that it loaded then, and descriptors' numbers
/// recur. So the path also spells the bits of the file's inode number, as steps that lead nowhere: "./" and "/".
std::string unique_path(const Descriptor& file, ino_t inode) {
  std::string path = "/proc/self/fd/";
  for (; inode != 0; inode /= 2) path += inode % 2 ? "./" : "/";
  return path + std::to_string(file.number());
}

}  // namespace

Library::Library(std::string_view code) {
  const Descriptor file(memfd_create("nettune-code", MFD_CLOEXEC));
  struct stat status{};
  if (!file || !file.write_all(code) || fstat(file.number(), &status) != 0) {
    throw Error(NETTUNE_SYSTEM_ERROR, std::string("cannot put the model's code in memory: ") + strerror(errno));
  }
  handle_ = dlopen(unique_path(file, status.st_ino).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle_) throw Error(NETTUNE_SYSTEM_ERROR, std::string("cannot load the model's code: ") + dlerror());
}

Library::~Library() { dlclose(handle_); }

LoadedKernel Library::kernel(const KernelInfo& info) const {
  LoadedKernel phases;
  for (const int64_t items : info.phase_items) {
    const std::string symbol = phase_symbol(info.symbol, phases.size());
    void* address = dlsym(handle_, symbol.c_str());
    if (!address) throw Error(NETTUNE_INVALID_MODEL, "the model's code lacks the function " + symbol);
    phases.push_back({reinterpret_cast<PhaseFunction>(address), items});
  }
  return phases;
}

}  // namespace nt::runtime
