// From a partitioned network to a model file: choose and build the kernels, then write them out with their weights.
#pragma once

#include "compile/choice.hpp"
#include "graph/passes/partition.hpp"
#include "opsched/codegen/builder.hpp"

namespace nt {

/// The code of a network, with an entry for each of Partition::kernels.
struct Kernels {
  Target target;
  int threads = 1;
  std::vector<Choice> choices;
  BuiltBatch code;
};

/// `log` is null if there is none. A logged schedule that does not build gives way to the next best.
Kernels build_kernels(const std::vector<WeightedTask>& tasks, const Target& target, const Log* log,
                      const Setting& wanted, Builder& builder);

/// With a schedule given for each task.
Kernels build_given_kernels(const std::vector<WeightedTask>& tasks, const std::vector<Schedule>& schedules,
                            const Target& target, int threads, Builder& builder);

/// Packs the weights, one tensor at a time, and plans the memory. The file appears whole or not at all.
/// `after_weights` is called once they have all been read. If it throws, no file appears.
void write_model(const Partition& partition, const Kernels& kernels, const std::string& path,
                 const std::function<void()>& after_weights = {});

}  // namespace nt
