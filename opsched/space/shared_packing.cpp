#include "opsched/space/shared_packing.hpp"

#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "opsched/space/space.hpp"

namespace nt {
namespace {

/// The choice is made for one thread count, so that a log serves every count, as it does where sizes are fixed.
constexpr int usual_threads = 2;

struct Offer {
  SharedPacking packing;
  double cycles = 0;  ///< Of the task that it comes from.
};

Offer own_packing(const Task& task, const Target& target) {
  const ScheduleSpace space(task, target);
  const auto [schedule, cycles] = space.rated_default(usual_threads);
  return {{packing_signature(std::get<Plan>(space.plan(schedule))),
           schedule.sketch,
           {schedule.knobs.begin(), schedule.knobs.end()}},
          cycles};
}

void share_packing(const std::vector<WeightedTask*>& siblings, const Target& target) {
  if (siblings.size() == 1 || std::ranges::none_of(siblings[0]->task.inputs, &TaskInput::constant)) return;
  std::vector<Offer> offers;
  for (const WeightedTask* sibling : siblings) offers.push_back(own_packing(sibling->task, target));
  const auto signature_of = [](const Offer& offer) { return offer.packing.signature; };
  double least = INFINITY;
  std::vector<SharedPacking> best;
  for (auto offer = offers.begin(); offer != offers.end(); ++offer) {
    if (std::ranges::find(offers, signature_of(*offer), signature_of) != offer) continue;
    double total = 0;
    std::vector<SharedPacking> packings;
    for (size_t i = 0; i < siblings.size() && total < least; ++i) {
      const bool is_own = signature_of(offers[i]) == signature_of(*offer);
      Task held = siblings[i]->task;
      held.packing = packings.emplace_back(is_own ? offers[i].packing : offer->packing);
      total += siblings[i]->share *
               (is_own ? offers[i].cycles : ScheduleSpace(held, target).rated_default(usual_threads).second);
    }
    if (total < least) std::tie(least, best) = std::pair(total, packings);
  }
  // If no packing suits every size, each keeps its own.
  for (size_t i = 0; i < best.size(); ++i) siblings[i]->task.packing = best[i];
}

}  // namespace

void share_packings(std::vector<WeightedTask>& kernels, std::vector<WeightedTask>& tasks, const Target& target) {
  std::map<std::string, std::vector<WeightedTask*>> groups;
  for (WeightedTask& task : tasks) {
    if (!task.general_key.empty()) groups[task.general_key].push_back(&task);
  }
  tbb::parallel_for_each(groups, [&](const auto& group) { share_packing(group.second, target); });
  for (WeightedTask& kernel : kernels) {
    if (!kernel.general_key.empty())
      kernel.task.packing = std::ranges::find(tasks, kernel.key, &WeightedTask::key)->task.packing;
  }
}

}  // namespace nt
