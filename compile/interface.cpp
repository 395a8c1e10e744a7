#include "compile/interface.hpp"

#include "opsched/plan/plan.hpp"

namespace nt {
namespace {

runtime::PortInfo describe_port(const Port& port) {
  const Shape& shape = port.tensor.shape;
  runtime::PortInfo info{port.name, *runtime::find_element_type(to_string(port.tensor.type)), capacities(shape)};
  if (!varies(shape)) return info;
  for (const Extent& extent : shape) {
    info.extents.push_back(to_formula(extent));
    info.extent_names.push_back(extent.varies() ? to_string(extent) : "");
  }
  return info;
}

}  // namespace

void describe_interface(const Graph& graph, runtime::Manifest& manifest) {
  for (const Port& port : given_inputs(graph)) manifest.inputs.push_back(describe_port(port));
  for (const Port& port : given_outputs(graph)) manifest.outputs.push_back(describe_port(port));
  for (const auto& [dimension, listed, flag] : graph.dimensions) {
    manifest.dimensions.push_back({dimension.name, dimension.least, dimension.most, listed, flag});
  }
  for (const auto& [size, typical, origin, is_capped] : graph.control.sizes) {
    manifest.counts.push_back({size.name, size.least, size.most, origin, is_capped ? "--max-count" : ""});
  }
  for (const auto& [a, b] : graph.equal_sizes()) {
    manifest.requirements.push_back(
        {to_formula(a), to_formula(b), graph.equal_size_texts()[manifest.requirements.size()]});
  }
  for (const auto& [input, output, cache, appender] : graph.states) {
    manifest.states.push_back({describe_port(graph.inputs()[input]), describe_port(graph.outputs()[output]),
                               cache.has_value(), cache ? capacity_of(cache->shape) * byte_size(cache->type) : 0});
  }
}

}  // namespace nt
