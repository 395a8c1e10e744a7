// Rewriting several logs as one.
#pragma once

#include "opsched/log/log.hpp"

namespace nt {

struct MergedLog {
  int64_t tasks = 0;
  int64_t trials = 0;
  std::vector<std::string> warnings;
};

enum class Keep : uint8_t { all, bests };

/// Copies each record once, as it was written, and replaces `output` in one step. A tuner may be appending to that.
/// It is an InputError if `output` holds anything that would then be nowhere.
MergedLog merge_logs(const std::vector<std::string>& inputs, const std::string& output, Keep keep);

}  // namespace nt
