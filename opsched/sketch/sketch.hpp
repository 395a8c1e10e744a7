// A sketch: a family of plans for the tasks whose accesses have a certain structure.
#pragma once

#include <memory>

#include "opsched/sketch/space.hpp"

namespace nt {

/// Made for one task and target, which it has matched.
class Sketch {
 public:
  virtual ~Sketch() = default;
  virtual SketchSpace space() const = 0;
  /// Changes to several knobs at once, which the descent to the default tries in order. The first is made to the
  /// point where every knob has its first value, and must be legal. Each value goes to the knob's nearest.
  virtual std::vector<Knobs> guesses() const = 0;
  /// Every knob is given, with one of its values.
  virtual std::variant<Plan, Refusal> plan(const Knobs& knobs) const = 0;
};

// Each gives null for a task that it does not match.
std::shared_ptr<const Sketch> contraction_sketch(const Task& task, const Target& target);
std::shared_ptr<const Sketch> winograd_sketch(const Task& task, const Target& target);
std::shared_ptr<const Sketch> chain_sketch(const Task& task, const Target& target);
std::shared_ptr<const Sketch> row_sketch(const Task& task, const Target& target);
std::shared_ptr<const Sketch> generic_sketch(const Task& task, const Target& target);

/// 1, 2, ... up to `most`.
std::vector<int64_t> every_count(int64_t most);
/// Numbers of parts to cut `extent` into: powers of two and the steps between, and its divisors.
std::vector<int64_t> part_counts(int64_t extent);
/// The step that cuts `extent` into at most `parts` blocks of whole tiles.
int64_t block_step(int64_t extent, int64_t tile, int64_t parts);
/// Whether fewer parts would surely give the same blocks. Such schedules are refused, to keep them out of searches.
bool has_spare_parts(int64_t extent, int64_t tile, int64_t parts);
inline const std::string spare_parts = "there are far more parts than tiles";
inline const std::string uneven_streams = "the unrolled steps do not read every stream of weights alike";

}  // namespace nt
