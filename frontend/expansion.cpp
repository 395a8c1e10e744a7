#include "frontend/expansion.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "graph/base/limits.hpp"

namespace nt {
namespace {

/// A loop with fewer nodes so far has cost too little for its trips to be worth counting.
constexpr int64_t fewest_watched_nodes = most_nodes / 100;

void require_few_nodes(int64_t nodes) {
  if (nodes <= most_nodes) return;
  throw TooLarge(fmt::format("with its loops and functions expanded, the model has over {} nodes", most_nodes));
}

}  // namespace

void require_unrollable(int64_t trips) {
  if (trips <= most_steps) return;
  throw InputError(fmt::format("the loop runs over {} times, which is too many to unroll", most_steps));
}

void Expansion::add(int64_t nodes) { require_few_nodes(nodes_ += nodes); }

void Expansion::foresee_call(const std::string& function, const Callees& callees) {
  require_few_nodes(nodes_ + least_nodes(function, callees, 0));
}

int64_t Expansion::least_nodes(const std::string& function, const Callees& callees, int depth) {
  // Recursion and deep nesting count for nothing here, as they have an error of their own.
  if (function.empty() || depth > deepest_nesting) return 0;
  const auto [entry, is_new] = least_nodes_.try_emplace(function, 0);
  if (!is_new) return entry->second;
  int64_t total = 0;
  for (const std::string& callee : callees(function)) total += 1 + least_nodes(callee, callees, depth + 1);
  return entry->second = std::min(total, most_nodes + 1);
}

void Expansion::Loop::end_trip(const TripCounter& count_trips_left) {
  const int64_t nodes = whole_.nodes_;
  smallest_trip_ = std::clamp<int64_t>(nodes - trip_start_, 1, smallest_trip_);
  trip_start_ = nodes;
  // The first trip alone says too little, since it often does work that the others skip.
  if (++trips_ < 2 || nodes - start_ < fewest_watched_nodes || has_looked_ahead_ || whole_.looking_ahead_) return;
  has_looked_ahead_ = whole_.looking_ahead_ = true;
  const int64_t affordable = std::min((most_nodes - nodes) / smallest_trip_, most_steps - trips_);
  int64_t left = 0;
  try {
    left = count_trips_left(affordable + 1);
  } catch (const TooLarge&) {
    throw;
  } catch (const InputError&) {
    left = 0;  // The trip that has the fault will report it.
  }
  whole_.looking_ahead_ = false;
  whole_.nodes_ = nodes;
  require_few_nodes(nodes + left * smallest_trip_);
  require_unrollable(trips_ + left);
}

}  // namespace nt
