// Counts the nodes that a model expands to. A model that is going to pass the limit is refused as soon as that is
// plain, since reaching the limit takes seconds and gigabytes.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "graph/base/error.hpp"

namespace nt {

/// A limit on the whole model's size is passed.
class TooLarge : public InputError {
 public:
  using InputError::InputError;
};

class Expansion {
 public:
  /// For each node that a function always runs, the name of the function that it calls, or an empty one.
  using Callees = std::function<std::vector<std::string>(const std::string& function)>;

  void add(int64_t nodes);
  /// Refuses a call whose own calls are sure to pass the limit.
  void foresee_call(const std::string& function, const Callees& callees);
  /// Whether trips are being counted, so that what is imported now will not be used.
  bool is_looking_ahead() const { return looking_ahead_; }

  /// Watches one loop as it is unrolled.
  class Loop {
   public:
    /// Gives the number of trips still to come, or `most` if that is less. It may import what the condition needs.
    using TripCounter = std::function<int64_t(int64_t most)>;

    explicit Loop(Expansion& whole) : whole_(whole), start_(whole.nodes_), trip_start_(whole.nodes_) {}
    /// Once the loop has grown large, refuses it if its remaining trips, at the size of its smallest, pass the limit.
    void end_trip(const TripCounter& count_trips_left);

   private:
    Expansion& whole_;
    int64_t start_;
    int64_t trip_start_;
    int64_t trips_ = 0;
    int64_t smallest_trip_ = INT64_MAX;
    bool has_looked_ahead_ = false;
  };

 private:
  int64_t least_nodes(const std::string& function, const Callees& callees, int depth);

  int64_t nodes_ = 0;
  bool looking_ahead_ = false;
  std::map<std::string, int64_t> least_nodes_;  ///< By function.
};

/// Refuses a loop that makes this many trips, if they are too many to unroll.
void require_unrollable(int64_t trips);

}  // namespace nt
