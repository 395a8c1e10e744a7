// Which part of a producer one tile of its consumer reads.
#pragma once

#include <vector>

#include "opsched/cpu/plan/plan.hpp"

namespace nt::cpu {

/// [start, start + extent), where the start depends on enclosing loops. It may reach outside the tensor.
struct Interval {
  Index start;
  int64_t extent = 1;
  std::optional<Index> last;  ///< Where sizes vary, the interval may end early: it has no point after this one.
};

/// An interval for each axis of a stage.
using Box = std::vector<Interval>;

Box whole_box(const StagePlan& stage);

/// For each stage computed inside `host`, a box that covers all that is read of it while the host computes
/// `host_box`. Other stages get an empty box.
std::vector<Box> required_boxes(const Plan& plan, int host, const Box& host_box);

}  // namespace nt::cpu
