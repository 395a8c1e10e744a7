// Runs a graph as a user's model runs: partitioned, built with default schedules, written out and loaded.
#pragma once

#include <deque>

#include <map>

#include "compile/compile.hpp"
#include "runtime/context.hpp"
#include "tests/support/files.hpp"
#include "tests/support/verified.hpp"

namespace nt::testing {

/// Arrays are in the order of the ports. The program must link nettune_compile and depend on nettune-builder.
inline std::vector<Array> run_compiled(const Graph& graph, const std::vector<Array>& inputs,
                                       const std::string& target_name = "cpu") {
  static Builder builder({.jobs = 1});
  static std::map<std::string, Target> targets;
  if (!targets.contains(target_name)) targets[target_name] = builder.describe_target(target_name);
  const Target& target = targets[target_name];

  const Folder folder;
  const Partition parts = verified_partition(graph);
  write_model(parts, build_kernels(parts.kernels, target, nullptr, {.target = target.name}, builder), folder / "m.ntm");

  const auto model = std::make_shared<runtime::Model>(folder / "m.ntm");
  std::vector<Array> outputs;
  for (const Port& port : graph.outputs()) {
    Array& output = outputs.emplace_back(port.tensor.type, model->largest_outputs()[outputs.size()].shape);
    std::fill_n(output.mutable_data(), output.byte_count(), std::byte{0xfe});  // So that an unwritten element shows.
  }
  std::deque<std::vector<int64_t>> shapes;
  const auto views = [&](const std::vector<Array>& arrays) {
    std::vector<nettune_tensor> tensors;
    for (const Array& array : arrays) {
      tensors.push_back({const_cast<std::byte*>(array.data()), shapes.emplace_back(array.shape()).data(),
                         static_cast<int32_t>(array.shape().size()),
                         runtime::find_element_type(to_string(array.type()))->code, NETTUNE_HOST});
    }
    return tensors;
  };
  runtime::Context context(model, 2);
  context.run(views(inputs), views(outputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] =
        Array(outputs[i].type(), context.result_shape(i), outputs[i].data(), std::make_shared<Array>(outputs[i]));
  }
  return outputs;
}

}  // namespace nt::testing
