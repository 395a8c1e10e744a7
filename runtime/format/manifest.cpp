#include "runtime/format/manifest.hpp"

#include <algorithm>

#include "runtime/error.hpp"
#include "runtime/format/kernel_json.hpp"
#include "runtime/gpu/info.hpp"

namespace nt::runtime {

namespace {

using SpaceName = std::pair<Location::Space, std::string_view>;
constexpr SpaceName space_names[] = {{Location::Space::input, "input"},
                                     {Location::Space::output, "output"},
                                     {Location::Space::weights, "weights"},
                                     {Location::Space::arena, "arena"}};
/// Keeps sums and per-thread multiples of sizes from overflowing.
constexpr int64_t max_bytes = int64_t{1} << 46;

void require(bool condition, const std::string& problem) {
  if (!condition) throw Error(NETTUNE_INVALID_MODEL, problem);
}

bool fits(int64_t offset, int64_t bytes, int64_t size) {
  return offset >= 0 && offset % buffer_alignment == 0 && bytes >= 0 && offset <= size && bytes <= size - offset;
}

bool is_valid(const Location& location, const Manifest& manifest, int64_t weight_bytes) {
  if (location.space == Location::Space::weights) return fits(location.position, location.bytes, weight_bytes);
  if (location.space == Location::Space::arena) return fits(location.position, location.bytes, manifest.arena_bytes);
  const auto& ports = location.space == Location::Space::input ? manifest.inputs : manifest.outputs;
  return location.position >= 0 && location.position < std::ssize(ports) &&
         location.bytes == ports[location.position].bytes();
}

void validate(const Manifest& manifest, int64_t weight_bytes) {
  require(fits(0, manifest.arena_bytes, max_bytes), "the arena's size is invalid");
  for (const TaskInfo& task : manifest.tasks) {
    require(fits(0, task.kernel.scratch_bytes, max_bytes) &&
                std::ranges::all_of(task.kernel.phase_items, [](int64_t items) { return fits(0, items, max_bytes); }),
            "a kernel's sizes are invalid");
    const size_t blocked_phases = names_gpu(manifest.target) ? task.kernel.phase_items.size() : 0;
    require(task.kernel.phase_threads.size() == blocked_phases, "a kernel's blocks do not match its phases");
  }
  for (const Step& step : manifest.steps) {
    require(step.task >= 0 && step.task < std::ssize(manifest.tasks), "a step names no task");
    require(fits(step.workspace, manifest.tasks[step.task].kernel.workspace_bytes, manifest.arena_bytes),
            "a workspace lies outside the arena");
    for (const Location& location : step.operands) {
      require(is_valid(location, manifest, weight_bytes), "an operand lies outside its memory");
    }
    require(!step.operands.empty() && (step.operands.back().space == Location::Space::arena ||
                                       step.operands.back().space == Location::Space::output),
            "a step has nowhere to write");
  }
}

}  // namespace

static void to_json(ExactJson& out, const PortInfo& port) {
  out = {{"name", port.name}, {"type", port.type.name}, {"shape", port.shape}};
}

static void from_json(const ExactJson& in, PortInfo& port) {
  in.at("name").get_to(port.name);
  in.at("shape").get_to(port.shape);
  const ElementType* type = find_element_type(in.at("type").get<std::string>());
  require(type != nullptr, "\"" + port.name + "\" has an unknown type");
  port.type = *type;
  require(port.bytes() >= 0, "\"" + port.name + "\" has an invalid shape");
}

static void to_json(ExactJson& out, const Location& location) {
  const SpaceName* name = std::ranges::find(space_names, location.space, &SpaceName::first);
  out = ExactJson::array({name->second, location.position, location.bytes});
}

static void from_json(const ExactJson& in, Location& location) {
  const SpaceName* name = std::ranges::find(space_names, in.at(0).get<std::string>(), &SpaceName::second);
  require(name != std::end(space_names), "an operand lies in an unknown kind of memory");
  location = {name->first, in.at(1), in.at(2)};
}

// The members' names are the format's keys.
NT_JSON_FIELDS(TaskInfo, name, key, schedule, fallback, flops, kernel)
NT_JSON_FIELDS(Step, task, operands, workspace)
NT_JSON_FIELDS(Manifest, producer, target, architecture, features, threads, arena_bytes, inputs, outputs, tasks, steps,
               precision)

int64_t tensor_bytes(int element_bytes, const int64_t* shape, size_t rank) {
  int64_t bytes = element_bytes;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] < 0 || __builtin_mul_overflow(bytes, shape[axis], &bytes)) return -1;
  }
  return bytes;
}

int64_t PortInfo::bytes() const { return tensor_bytes(type.bytes, shape.data(), shape.size()); }

int Manifest::task_id(int entry) const {
  return static_cast<int>(std::ranges::find(tasks, tasks[entry].key, &TaskInfo::key) - tasks.begin());
}

int64_t Manifest::scratch_bytes() const {
  int64_t bytes = 0;
  for (const TaskInfo& task : tasks) bytes = std::max(bytes, task.kernel.scratch_bytes);
  return bytes;
}

std::string encode_manifest(const Manifest& manifest) {
  try {
    return ExactJson(manifest).dump();
  } catch (const ExactJson::type_error&) {
    throw Error(NETTUNE_INVALID_ARGUMENT, "the name of an input, output or operator is not valid UTF-8");
  }
}

Manifest decode_manifest(std::string_view text, int64_t weight_bytes) {
  try {
    auto manifest = ExactJson::parse(text).get<Manifest>();
    validate(manifest, weight_bytes);
    return manifest;
  } catch (const ExactJson::exception& error) {
    throw Error(NETTUNE_INVALID_MODEL, error.what());
  }
}

}  // namespace nt::runtime
