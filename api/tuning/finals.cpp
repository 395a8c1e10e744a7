#include "api/tuning/finals.hpp"

#include <algorithm>

#include "api/tuning/lineups.hpp"
#include "api/tuning/profiler.hpp"
#include "api/tuning/sampler.hpp"

namespace nt {
namespace {

/// Of one typical size. Neighbouring tasks take turns, so this many hold three rivals of each.
constexpr size_t most_lineups = 6, most_rivals = 3;
constexpr int least_final_rounds = 8, most_final_rounds = 48;
/// A rival must take this share less than the best, counting what either costs the next call.
constexpr double least_final_gain = 0.01;
/// Rivals may pack their weights in their own ways, and those are held in memory beside the network's.
constexpr int64_t most_rival_weight_bytes = 512 << 20;

struct Rival {
  int task = 0;
  Trial trial;
  Duel duel;
};

/// Every task's first rival, heaviest task first, then every task's second, and so on.
std::vector<Rival> gather_rivals(const Partition& partition, const std::vector<TaskTuner*>& tuners) {
  std::vector<std::tuple<size_t, double, Rival>> ranked;
  for (int task = 0; task < std::ssize(tuners); ++task) {
    const double load = partition.tasks[task].importance() * tuners[task]->progress().ms.value_or(0);
    size_t rank = 0;
    for (const Trial& trial : tuners[task]->rivals(most_rivals)) ranked.emplace_back(rank++, -load, Rival{task, trial});
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return std::pair(get<0>(entry), get<1>(entry)); });
  std::vector<Rival> rivals;
  int64_t bytes = 0;
  for (auto& [rank, load, rival] : ranked) {
    const int64_t own = weight_bytes({{partition.tasks[rival.task].task, "", 1}});
    if (bytes + own > most_rival_weight_bytes) continue;
    bytes += own;
    rivals.push_back(std::move(rival));
  }
  return rivals;
}

}  // namespace

FinalsCost finals_cost(double network_ms) {
  const double round_seconds = (most_lineups + 1) * warmed_run_ms(network_ms) / 1000;
  return {least_final_rounds * round_seconds, most_final_rounds * round_seconds};
}

void hold_finals(const nettune::Network::State& network, const Partition& partition,
                 const std::vector<TaskTuner*>& tuners, const Measurer& measurer, Builder& builder,
                 const std::function<bool()>& must_stop) {
  std::vector<Rival> rivals = gather_rivals(partition, tuners);
  if (rivals.empty()) return;
  std::vector<int> challenged;
  std::vector<Schedule> schedules;
  for (const WeightedTask& kernel : partition.kernels) {
    const auto task = std::ranges::find(partition.tasks, kernel.key, &WeightedTask::key) - partition.tasks.begin();
    schedules.push_back(tuners[task]->lesson().best);
  }
  for (const Rival& rival : rivals) {
    challenged.push_back(rival.task);
    schedules.push_back(rival.trial.schedule);
  }
  const int sizes = std::max(static_cast<int>(partition.graph.typical_sizes.size()), 1);
  const std::vector<Lineup> lineups = plan_lineups(partition.calls, challenged, most_lineups * sizes);
  const Partition contest = with_lineups(partition, challenged, lineups);
  const Kernels kernels =
      build_given_kernels(contest.kernels, schedules, measurer.target(), measurer.setting().threads, builder);
  Profiler profiler(network, contest, kernels);

  for (int round = 0; round < most_final_rounds && !must_stop(); ++round) {
    for (int variant = 0; variant < sizes; ++variant) {
      // The incumbents run at another place in each round, so that no line-up is always nearer to them in time.
      std::vector<int> order{variant};
      for (int i = 0; i < std::ssize(lineups); ++i) {
        if (lineups[i].variant == variant) order.push_back(sizes + i);
      }
      if (order.size() == 1) continue;
      std::ranges::rotate(order, order.begin() + round % std::ssize(order));
      std::map<int, CallTimes> times;
      for (const int each : order) times[each] = profiler.time(each);
      for (const int each : order) {
        if (each == variant) continue;
        const auto first = std::ranges::find(contest.calls, each, &Call::variant) - contest.calls.begin();
        const CallTimes own(times[each].begin() + first, times[each].end());
        for (const auto& [rival, pair] : score_lineup(partition.calls, lineups[each - sizes], own, times[variant]))
          rivals[rival].duel.add(pair.first, pair.second);
      }
    }
  }

  std::map<int, const Rival*> winners;
  for (size_t i = 0; i < rivals.size(); ++i) {
    const Rival& rival = rivals[i];
    // Only the very code that a trial has checked may win.
    const bool is_checked = kernels.code.kernels[partition.kernels.size() + i].fingerprint == rival.trial.fingerprint;
    if (!is_checked || !rival.duel.is_won_by(least_final_gain)) continue;
    const Rival*& winner = winners[rival.task];
    if (!winner || rival.duel.timing().ratio < winner->duel.timing().ratio) winner = &rival;
  }
  for (const auto& [task, winner] : winners) tuners[task]->crown(winner->trial, winner->duel.timing());
}

}  // namespace nt
