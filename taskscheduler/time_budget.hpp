// Shares a run's time between the search and what must follow it, and fits the final timings into what is left.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <vector>

namespace nt {

/// The pairs of whole runs that the final timing has where time allows.
constexpr int most_network_pairs = 20;

/// What the end of a run is expected to take, in seconds.
struct ClosingCost {
  double essential = 0;  ///< Compiling the tuned network, and timing it once.
  double further = 0;    ///< Timing the tasks again, and comparing with the network on default schedules.
};

/// Any thread may ask it.
class TimeBudget {
 public:
  /// Without `seconds` there is time for everything. `elapsed` gives the seconds since the run began.
  TimeBudget(std::optional<double> seconds, std::function<double()> elapsed);

  void expect(const ClosingCost& cost);
  /// What is left once the expected cost of the end is kept back.
  double for_search() const;
  /// What is left for timings that can be done without, once the essential part of the end is kept back.
  double spare() const;

 private:
  double seconds_;
  std::function<double()> elapsed_;
  std::atomic<double> essential_ = 0, further_ = 0;
};

struct FinalTiming {
  std::function<double()> seconds;  ///< That it is expected to take.
  std::function<void()> run;
};

/// Spreads pairs of whole runs evenly between the tasks' timings, so that both meet the same load on the machine.
/// Where `spare` seconds do not hold them all, each kind gets about half of the time, and there is at least one pair.
void take_final_timings(const std::vector<FinalTiming>& tasks, const FinalTiming& pair,
                        const std::function<double()>& spare, const std::function<bool()>& interrupted);

}  // namespace nt
