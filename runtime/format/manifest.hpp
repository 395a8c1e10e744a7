// The part of a model file that says what to run, on what, and where it came from.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/cpu/kernel.hpp"
#include "runtime/element_type.hpp"

namespace nt::runtime {

struct PortInfo {
  std::string name;
  ElementType type = element_types[0];
  std::vector<int64_t> shape;

  /// Negative if the shape is invalid.
  int64_t bytes() const;
};

/// The bytes of a tensor; negative if an extent is negative or the size overflows.
int64_t tensor_bytes(int element_bytes, const int64_t* shape, size_t rank);

struct Location {
  enum class Space : uint8_t { input, output, weights, arena };
  Space space = Space::arena;
  int64_t position = 0;  ///< A port's number, or a byte offset.
  int64_t bytes = 0;
};

struct TaskInfo {
  std::string name;
  std::string key;
  std::string schedule;  ///< For people.
  std::string fallback;  ///< Why the schedule is the default; empty if it was tuned.
  double flops = 0;
  KernelInfo kernel;
};

struct Step {
  int task = 0;
  std::vector<Location> operands;  ///< The output is the last.
  int64_t workspace = 0;           ///< A byte offset into the arena.
};

struct Manifest {
  std::string producer;  ///< The release that wrote it.
  std::string target;
  std::string architecture;
  std::vector<std::string> features;
  int threads = 1;  ///< The count that the schedules were chosen for.
  int64_t arena_bytes = 0;
  std::vector<PortInfo> inputs;
  std::vector<PortInfo> outputs;
  std::vector<TaskInfo> tasks;
  std::vector<Step> steps;
  std::string precision = "fp32";

  /// The ID that users know an entry of `tasks` by. Kernels that differ only in scalar parameters share a key, and
  /// count as the first entry that has it.
  int task_id(int entry) const;
  /// What one thread needs.
  int64_t scratch_bytes() const;
};

std::string encode_manifest(const Manifest& manifest);
/// Refuses a manifest that points outside the ports, the arena or `weight_bytes` of weights.
Manifest decode_manifest(std::string_view json, int64_t weight_bytes);

}  // namespace nt::runtime
