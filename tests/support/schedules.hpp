// Samples of a task's schedules.
#pragma once

#include <random>

#include "opsched/space/space.hpp"

namespace nt::testing {

/// Up to `count` legal ones from each sketch.
inline std::vector<Schedule> random_schedules(const ScheduleSpace& space, int count, std::mt19937& random) {
  std::vector<Schedule> schedules;
  for (const SketchSpace& sketch : space.sketches()) {
    for (int tries = 0, found = 0; tries < 2000 && found < count; ++tries) {
      Schedule schedule{sketch.sketch, sketch.version, {}};
      for (const Knob& knob : sketch.knobs) schedule.knobs[knob.name] = knob.values[random() % knob.values.size()];
      if (std::holds_alternative<Refusal>(space.plan(schedule))) continue;
      schedules.push_back(schedule);
      ++found;
    }
  }
  return schedules;
}

}  // namespace nt::testing
