// The records of one task in one setting. A log may hold millions of trials, so they are kept packed.
#pragma once

#include <deque>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

#include "opsched/log/record.hpp"

namespace nt {

/// Whole records, in the order in which they were read.
struct History {
  std::vector<Trial> trials;
  std::vector<Comparison> comparisons;
};

/// A Trial without its key and its setting. It points into the TrialPacker that made it.
struct PackedTrial {
  std::string_view id, fingerprint;
  const std::string *incumbent, *error;
  const Schedule* form;     ///< Some schedule with the same sketch, version and knob names.
  std::string_view values;  ///< The values of the knobs, in decimal, each followed by a blank.
  Timing timing;
  double at;
  Outcome outcome;

  Schedule schedule() const;
};

/// Owns the text of packed trials, and stores only once what many of them have in common.
class TrialPacker {
 public:
  /// Gives a copy of the text that lasts as long as the packer.
  std::string_view store(std::string_view text);
  /// `id` is the trial's id, which the caller has stored already.
  PackedTrial pack(const Trial& trial, std::string_view id);

 private:
  std::pmr::monotonic_buffer_resource memory_;
  std::unordered_set<std::string> shared_;
  std::unordered_map<std::string, Schedule> forms_;
};

struct LoggedHistory {
  std::string key;
  Setting setting;
  std::deque<PackedTrial> trials;
  /// All the comparisons, and every trial of a schedule that is a default or was compared. No other trial has a part
  /// in ranking the confirmed schedules.
  History decisive;

  /// Fills in `decisive.trials`, once all the records have been read.
  void find_decisive_trials();
  /// Every record. This takes about ten times the memory, so hold only one at a time.
  History unpacked() const;
};

}  // namespace nt
