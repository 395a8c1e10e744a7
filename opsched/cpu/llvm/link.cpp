#include <lld/Common/Driver.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Support/MemoryBuffer.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "graph/base/error.hpp"
#include "opsched/cpu/llvm/backend.hpp"

LLD_HAS_DRIVER(elf)

namespace nt::cpu {
namespace {

/// A file in memory that has a path, since lld reads and writes only paths. Nothing is left behind after a kill.
class MemoryFile {
 public:
  explicit MemoryFile(llvm::StringRef content = {}) : descriptor_(memfd_create("nettune-link", MFD_CLOEXEC)) {
    if (descriptor_ < 0) throw Failure(std::string("cannot create a file in memory: ") + strerror(errno));
    llvm::raw_fd_ostream(descriptor_, false) << content;
    path_ = "/proc/self/fd/" + std::to_string(descriptor_);
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  const char* path() const { return path_.c_str(); }

 private:
  int descriptor_;
  std::string path_;
};

/// Sends standard output to a file while it lives. Given any other output path, lld writes a temporary file beside it.
class Redirection {
 public:
  explicit Redirection(const MemoryFile& file) : saved_(dup(STDOUT_FILENO)) { dup2(file.descriptor(), STDOUT_FILENO); }
  Redirection(const Redirection&) = delete;
  Redirection& operator=(const Redirection&) = delete;
  ~Redirection() {
    llvm::outs().flush();
    dup2(saved_, STDOUT_FILENO);
    close(saved_);
  }

 private:
  int saved_;
};

/// One file, as a process may open fewer than a model has kernels.
std::unique_ptr<llvm::MemoryBuffer> archive_of(const std::vector<std::string>& objects) {
  std::vector<llvm::NewArchiveMember> members;
  for (const std::string& object : objects) members.emplace_back(llvm::MemoryBufferRef(object, "kernel.o"));
  auto archive = llvm::writeArchiveToBuffer(members, llvm::SymtabWritingMode::NoSymtab, llvm::object::Archive::K_GNU,
                                            /*Deterministic=*/true, /*Thin=*/false);
  if (!archive) throw Failure("cannot archive the kernels: " + llvm::toString(archive.takeError()));
  return std::move(*archive);
}

}  // namespace

Linked link_library(const std::vector<std::string>& objects) {
  const MemoryFile input(archive_of(objects)->getBuffer());
  const std::vector<const char*> arguments{"ld.lld", "-shared", "-nostdlib",       "--no-undefined", "--threads=1",
                                           "-o",     "-",       "--whole-archive", input.path()};
  const MemoryFile output;
  Linked linked;
  llvm::raw_string_ostream errors(linked.error);
  const lld::Result result = [&] {
    const Redirection redirection(output);
    return lld::lldMain(arguments, errors, errors, {{lld::Gnu, &lld::elf::link}});
  }();
  linked.can_link_again = result.canRunAgain;
  const auto library = llvm::MemoryBuffer::getFile(output.path());
  if (result.retCode == 0 && library) linked.library = (*library)->getBuffer().str();
  return linked;
}

}  // namespace nt::cpu
