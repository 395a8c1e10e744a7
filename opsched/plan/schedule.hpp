// A schedule: plain data that says how to compute one task.
#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include "opsched/plan/knobs.hpp"

namespace nt {

struct Schedule {
  std::string sketch;
  int version = 0;
  Knobs knobs;

  auto operator<=>(const Schedule&) const = default;
};

/// "contraction/1 rows=6 vectors=4".
inline std::string to_string(const Schedule& schedule) {
  std::string text = schedule.sketch + "/" + std::to_string(schedule.version);
  for (const auto& [name, value] : schedule.knobs) text += " " + name + "=" + std::to_string(value);
  return text;
}

}  // namespace nt
