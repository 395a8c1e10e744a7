// The lock that a log's writers share.
#pragma once

#include <sys/file.h>
#include <sys/stat.h>

#include <string>

#include "runtime/descriptor.hpp"

namespace nt {

/// Locks the file, until it is unlocked or closed. False if it is no longer the one at `path`, as after a merge.
/// Where the file system has no locks, appending is still right locally.
inline bool lock_log(const runtime::Descriptor& file, const std::string& path) {
  while (flock(file.number(), LOCK_EX) != 0 && errno == EINTR) continue;
  struct stat held{}, named{};
  if (fstat(file.number(), &held) != 0) return true;
  if (stat(path.c_str(), &named) != 0) return errno != ENOENT;
  return held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

}  // namespace nt
