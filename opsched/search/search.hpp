// The search of one task, in terms of schedules: warm starts first, then a policy, and never the same plan twice.
#pragma once

#include "opsched/search/policy.hpp"

namespace nt {

/// What tuning found for a related task.
struct Lesson {
  Schedule best;
  Schedule default_schedule;
};

struct Observation {
  Schedule schedule;
  double time = 1;  ///< As a share of the default's; infinite if the trial failed.
};

struct SearchOptions {
  MakePolicy policy = evolutionary_policy;
  uint64_t seed = 0;
};

class Search {
 public:
  /// The default schedule counts as tried.
  Search(const WeightedTask& task, const Target& target, int threads, const Schedule& default_schedule,
         CostModel& model, const SearchOptions& options);
  Search(const Search&) = delete;

  /// At most `count` legal schedules that are new. It may find none although some are left.
  std::vector<Schedule> propose(size_t count);
  bool exhausted() const { return warm_starts_.empty() && (policy_->exhausted() || sweep_->exhausted()); }

  /// Takes results from this run or from a log; a later time for a schedule replaces the earlier one. The cost model
  /// learns from the last `most_samples` of them.
  void observe(const std::vector<Observation>& observations, double default_ms, size_t most_samples);
  /// The schedule must be legal.
  void set_best(const Schedule& schedule, double time);

  /// The lesson is adapted to this task, and tried before the policy's own proposals.
  void warm_start(const Lesson& lesson);
  /// The lesson is adapted to this task, for the policy to use as it sees fit.
  void hint(const Lesson& lesson);

  bool is_legal(const Schedule& schedule) const { return rate(schedule).has_value(); }
  /// The arithmetic of a legal schedule's plan.
  double planned_flops(const Schedule& schedule) const { return rate(schedule).value().cost.flops; }
  /// The least among the plans seen, which include a sample from each sketch.
  double least_flops() const { return least_flops_; }

 private:
  std::optional<Rated> rate(const Schedule& schedule) const;
  std::vector<SearchPoint> adapted(const Lesson& lesson) const;

  uint64_t id_;
  CostModel& model_;
  Exploration state_;
  std::unique_ptr<SearchPolicy> policy_;
  std::unique_ptr<SearchPolicy> sweep_;  ///< Finds what the policy cannot reach, and so proves a space exhausted.
  bool learns_;
  std::deque<SearchPoint> warm_starts_;
  double least_flops_ = 0;
};

}  // namespace nt
