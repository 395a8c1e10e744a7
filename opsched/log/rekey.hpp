// Lets a log outlive a change in how keys are computed. Only what is in memory changes, never a file.
#pragma once

#include "opsched/log/log.hpp"

namespace nt {

/// The key that this release gives the task. If the definition is damaged, the stored key is all there is.
std::string present_key(const TaskRecord& task);
/// Files each task's records under the key in its TaskRecord, and joins those that then share a key.
void rekey(Log& log);

}  // namespace nt
