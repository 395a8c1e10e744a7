#include "api/replay.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "api/network.hpp"

namespace nt {
namespace {

/// The records that tell a site of these tasks to take another way, oldest first.
std::vector<const ChoiceRecord*> taken_choices(const Log& log, const std::vector<WeightedTask>& tasks,
                                               const Setting& wanted) {
  const auto distance = [&](const ChoiceRecord& choice) {
    return std::tuple(std::abs(choice.setting.threads - wanted.threads), choice.setting.device != wanted.device,
                      -choice.at);
  };
  std::map<decltype(ChoiceRecord().site()), const ChoiceRecord*> nearest;
  for (const ChoiceRecord& choice : log.choices) {
    if (choice.setting.target != wanted.target || choice.setting.precision != wanted.precision ||
        !concerns(choice, tasks))
      continue;
    const ChoiceRecord*& known = nearest[choice.site()];
    if (!known || distance(choice) < distance(*known)) known = &choice;
  }
  std::vector<const ChoiceRecord*> taken;
  for (const auto& [site, choice] : nearest) {
    if (choice->taken) taken.push_back(choice);
  }
  std::ranges::stable_sort(taken, {}, &ChoiceRecord::at);
  return taken;
}

}  // namespace

bool is_about(const ChoiceRecord& choice, const Site& site) {
  return choice.site() == std::tie(way_names[site.way].name, site.by_rule.keys, site.instead.keys);
}

Replay replay_choices(const nettune::Network::State& network, const Target& target, const Log& log,
                      const Setting& wanted) {
  const Partition& by_rule = network.partition(target);
  Replay replay;
  Ways ways;
  std::map<Way, std::vector<Site>> sites;
  for (const ChoiceRecord* choice : taken_choices(log, by_rule.tasks, wanted)) {
    const Site* site = nullptr;
    if (const std::optional<Way> way = way_names.find(choice->way)) {
      if (!sites.contains(*way)) sites[*way] = find_sites(by_rule, network.cut(target, {way}), *way);
      const auto found = std::ranges::find_if(sites[*way], std::bind_front(is_about, *choice));
      if (found != sites[*way].end()) site = &*found;
    }
    if (!site) {
      const auto first = std::ranges::find(by_rule.tasks, choice->replaces[0], &WeightedTask::key);
      replay.warnings.push_back(
          fmt::format("the logged choice \"{}\" does not apply to this network at {}; using the default tasks there",
                      choice->way, first->task.name));
    } else if (take_site(*site, ways)) {
      for (const std::string& key : site->instead.keys) replay.chosen[key] = site->way;
    }
  }
  replay.partition = &network.partition(target, ways);
  return replay;
}

}  // namespace nt
