// The part of a model file that says what to run, on what, and where it came from.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/cpu/kernel.hpp"
#include "runtime/element_type.hpp"

namespace nt::runtime {

constexpr uint64_t model_format_version = 2;

/// A size that each run takes from its inputs or its state.
struct DimensionInfo {
  std::string name;
  int64_t least = 0, most = 0;
  std::vector<int64_t> listed;  ///< If it is not empty, only these sizes are taken.
  std::string flag;             ///< How the user sets it, such as "--dim sequence" or "--shape images".
};

/// Two sizes that must be equal in a run.
struct Requirement {
  Formula left, right;
  std::string text;  ///< Such as "total and past + sequence".
};

struct PortInfo {
  std::string name;
  ElementType type = element_types[0];
  /// The capacity, which kernels lay the tensor out for. It may be larger than any extent of a run.
  std::vector<int64_t> shape;
  /// One for each axis, or empty if the shape is fixed. An axis of an input or a state whose formula is just a
  /// dimension gives that dimension its value. All other axes are checked against their formulas.
  std::vector<Formula> extents;
  /// For people, one for each of `extents`: "batch", "past + sequence", or "" for a fixed axis.
  std::vector<std::string> extent_names;

  /// Of the capacity. Negative if the shape is invalid.
  int64_t bytes() const;
  int64_t extent(size_t axis, std::span<const int64_t> sizes) const {
    return extents.empty() ? shape[axis] : extents[axis].evaluate(sizes);
  }
  /// Whether one of its axes is just this dimension.
  bool gives(int64_t dimension) const;
};

/// An output that the context keeps as the next run's input.
struct StateInfo {
  PortInfo input, output;
  /// If set, kernels append to the one buffer, `Space::state`, in a layout of their own, and write only past the old
  /// extents. Otherwise they read that as `input.shape` and write `Space::next_state` as `output.shape`.
  bool in_place = false;
  int64_t bytes = 0;  ///< Of the buffer, if `in_place`.

  int64_t buffer_bytes() const { return in_place ? bytes : input.bytes(); }
};

/// The list of steps that was scheduled for one typical size. It is right for every size.
struct Variant {
  std::vector<int64_t> sizes;  ///< One for each dimension.
  int steps = 0;               ///< The length of its list.
};

/// The bytes of a tensor; negative if an extent is negative or the size overflows.
int64_t tensor_bytes(int element_bytes, const int64_t* shape, size_t rank);

struct Location {
  /// `sizes` is the array of the dimensions' values, as int64.
  enum class Space : uint8_t { input, output, weights, arena, sizes, state, next_state };
  Space space = Space::arena;
  int64_t position = 0;  ///< A port's or a state's number, or a byte offset. It is 0 in `sizes`.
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
  std::vector<Step> steps;  ///< Of all variants, end to end.
  std::string precision = "fp32";
  std::vector<DimensionInfo> dimensions;
  std::vector<Requirement> requirements;
  std::vector<StateInfo> states;  ///< They are not among the inputs and outputs.
  std::vector<Variant> variants;  ///< If it is empty, all steps make one variant.

  /// The ID that users know an entry of `tasks` by. Kernels that differ only in scalar parameters share a key, and
  /// count as the first entry that has it.
  int task_id(int entry) const;
  /// What one thread needs.
  int64_t scratch_bytes() const;
  size_t variant_count() const { return variants.empty() ? 1 : variants.size(); }
  /// A part of `steps`.
  std::span<const Step> steps_of(size_t variant) const;
  /// No extent of the port exceeds this in any run.
  std::vector<int64_t> largest_shape(const PortInfo& port) const;
};

std::string encode_manifest(const Manifest& manifest);
/// Refuses a manifest that points outside the ports, the arena or `weight_bytes` of weights. One of an older
/// `version` is converted.
Manifest decode_manifest(std::string_view json, int64_t weight_bytes, uint64_t version = model_format_version);

}  // namespace nt::runtime
