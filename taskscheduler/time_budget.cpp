#include "taskscheduler/time_budget.hpp"

#include <algorithm>
#include <cmath>

namespace nt {
namespace {

/// Of a budget, the most that is kept back for the whole of the end, and for its essential part alone. The search
/// always gets the rest, since a run that measures nothing is of no use however punctual it is.
constexpr double most_closing_share = 0.4, most_essential_share = 0.75;
/// Expected costs are rough, so timings may run this share past the budget rather than be left out.
constexpr double grace_share = 0.05;
/// Keeps a count of pairs finite.
constexpr double least_pair_seconds = 1e-9;

}  // namespace

TimeBudget::TimeBudget(std::optional<double> seconds, std::function<double()> elapsed)
    : seconds_(seconds.value_or(INFINITY)), elapsed_(std::move(elapsed)) {}

void TimeBudget::expect(const ClosingCost& cost) {
  essential_ = cost.essential;
  further_ = cost.further;
}

double TimeBudget::for_search() const {
  const double kept = std::max(std::min(essential_ + further_, most_closing_share * seconds_),
                               std::min(essential_.load(), most_essential_share * seconds_));
  return seconds_ - kept - elapsed_();
}

double TimeBudget::spare() const {
  return (1 + grace_share) * seconds_ - std::min(essential_.load(), most_essential_share * seconds_) - elapsed_();
}

void take_final_timings(const std::vector<FinalTiming>& tasks, const FinalTiming& pair,
                        const std::function<double()>& spare, const std::function<bool()>& interrupted) {
  double tasks_seconds = 0;
  for (const FinalTiming& task : tasks) tasks_seconds += task.seconds();
  const double for_pairs = std::max(spare() - tasks_seconds, spare() / 2);
  const auto wanted = static_cast<int>(
      std::clamp<double>(for_pairs / std::max(pair.seconds(), least_pair_seconds), 1, most_network_pairs));

  const auto steps = static_cast<int>(tasks.size()) + 1;
  for (int step = 0, pairs = 0; step < steps && !interrupted(); ++step) {
    if (step + 1 < steps && tasks[step].seconds() + (wanted - pairs) * pair.seconds() <= spare()) tasks[step].run();
    for (; pairs * steps < wanted * (step + 1) && !interrupted(); ++pairs) {
      if (pairs > 0 && pair.seconds() > spare()) break;
      pair.run();
    }
  }
}

}  // namespace nt
