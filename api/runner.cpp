#include "api/runner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "api/conversion.hpp"
#include "graph/base/error.hpp"
#include "runtime/error.hpp"

namespace nt {
namespace {

using runtime::PortInfo;

void check_names(const NamedArrays& arrays, const std::vector<PortInfo>& ports) {
  std::string problems, wanted;
  const auto add = [&](const std::string& problem) { problems += (problems.empty() ? "" : "; ") + problem; };
  for (const PortInfo& port : ports) {
    if (!arrays.contains(port.name)) add("input \"" + port.name + "\" is missing");
    wanted +=
        fmt::format("{}\"{}\" ({} {})", wanted.empty() ? "" : ", ", port.name, port.type.name, to_string(port.shape));
  }
  for (const auto& [name, array] : arrays) {
    if (std::ranges::find(ports, name, &PortInfo::name) == ports.end()) add("the model has no input \"" + name + "\"");
  }
  if (!problems.empty()) throw InputError(problems + "\n  the model takes " + (wanted.empty() ? "no inputs" : wanted));
}

/// TensorFlow calls the tensor of a node "name:0", and the model's input is "name".
NamedArrays by_port_names(const NamedArrays& arrays, const std::vector<PortInfo>& ports) {
  NamedArrays renamed = arrays;
  for (const PortInfo& port : ports) {
    const std::string alias = port.name + ":0";
    if (arrays.contains(port.name) || !arrays.contains(alias) || std::ranges::count(ports, alias, &PortInfo::name) > 0)
      continue;
    renamed[port.name] = renamed.extract(alias).mapped();
  }
  return renamed;
}

NamedArrays generated_inputs(const std::vector<PortInfo>& ports, int64_t integer) {
  constexpr int steps = 64;
  std::minstd_rand random;
  NamedArrays arrays;
  for (const PortInfo& port : ports) {
    Array array(dtype_of(port.type), port.shape);
    for (int64_t i = 0; i < array.size(); ++i) {
      if (is_float(array.type())) {
        array.set_real(i, static_cast<double>(1 + random() % steps) / steps);
      } else {
        array.set_integer(i, integer);
      }
    }
    arrays[port.name] = array;
  }
  return arrays;
}

}  // namespace

std::vector<Array> fit_inputs(const NamedArrays& given, const std::vector<PortInfo>& ports,
                              std::vector<std::string>& notes) {
  const NamedArrays arrays = by_port_names(given, ports);
  check_names(arrays, ports);
  std::vector<Array> inputs;
  for (const PortInfo& port : ports) {
    const Array& array = arrays.at(port.name);
    if (array.shape() != port.shape) {
      throw InputError(
          fmt::format("input \"{}\" has shape {}; the model wants {}\n  shapes are fixed when a model is compiled, by "
                      "--shape and --dim",
                      port.name, to_string(array.shape()), to_string(port.shape)));
    }
    inputs.push_back(convert_input(port.name, array, dtype_of(port.type)));
    if (inputs.back().type() != array.type()) {
      notes.push_back(
          fmt::format("converted input \"{}\" from {} to {}", port.name, to_string(array.type()), port.type.name));
    }
  }
  return inputs;
}

std::vector<std::string> Runner::set_inputs(const NamedArrays& arrays) {
  std::vector<std::string> notes;
  executor_->bind(fit_inputs(arrays, manifest().inputs, notes));
  return notes;
}

double Runner::generate_inputs() {
  for (const int64_t integer : {1, 0}) {
    set_inputs(generated_inputs(manifest().inputs, integer));
    try {
      return run();
    } catch (const runtime::Error& error) {
      if (error.status() != NETTUNE_INDEX_OUT_OF_RANGE) throw;
    }
  }
  throw InputError("generated inputs make an index go out of range in this model\n  give real ones with --inputs");
}

}  // namespace nt
