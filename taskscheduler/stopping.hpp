// When a task has had enough trials.
#pragma once

#include "opsched/log/log.hpp"

namespace nt {

enum class Status : uint8_t { untuned, tuning, converged, exhausted, failed };

/// Trials without gain before a task has converged, unless the user says otherwise.
constexpr int64_t default_task_patience = 96;
/// A task's best has to fall by this share to count as a gain. Less is within the error of a confirmation.
constexpr double least_task_gain = 0.01;
/// So many failures in a row have a common cause, and each may cost a whole timeout.
constexpr int64_t most_failures_in_a_row = 16;

/// The trials logged since the last one that was a gain, or since the default's code last changed.
int64_t trials_since_gain(const LoggedHistory& history);

/// The status that the records imply, with the default patience. It is never `exhausted`, which only a search can tell.
Status logged_status(const LoggedHistory& history);

}  // namespace nt
