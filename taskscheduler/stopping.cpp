#include "taskscheduler/stopping.hpp"

#include <algorithm>
#include <ranges>

#include "opsched/log/ranking.hpp"

namespace nt {

int64_t trials_since_gain(const LoggedHistory& history) {
  const std::vector<Standing> ranking = rank_confirmed(history.decisive);
  if (ranking.empty()) return 0;
  // The gain came with the first schedule that is about as good as the best.
  double gained_at = ranking[0].trial->at;
  for (const Standing& standing : ranking) {
    if (standing.relative * (1 - least_task_gain) > ranking[0].relative) break;
    gained_at = std::min(gained_at, standing.trial->at);
  }
  for (const Trial& trial : history.decisive.trials) {
    if (trial.incumbent.empty()) gained_at = std::max(gained_at, trial.at);
  }
  return std::ranges::count_if(history.trials, [&](const PackedTrial& trial) { return trial.at > gained_at; });
}

Status logged_status(const LoggedHistory& history) {
  if (history.trials.empty()) return Status::untuned;
  const auto latest = history.trials | std::views::reverse | std::views::take(most_failures_in_a_row);
  if (std::ranges::count(latest, Outcome::ok, &PackedTrial::outcome) == 0) return Status::failed;
  return trials_since_gain(history) >= default_task_patience ? Status::converged : Status::tuning;
}

}  // namespace nt
