#include <algorithm>

#include "graph/expr/rewrite.hpp"
#include "graph/passes/passes.hpp"

namespace nt {
namespace {

/// More than any normalisation or attention needs; it keeps a long chain of them from becoming one huge kernel.
constexpr size_t largest_group = 8;
/// A chain keeps a tensor in the core that made it. Passing a smaller one between cores costs too little to matter.
constexpr int64_t least_chained_bytes = 64 << 10;
/// A product reads all channels, so threads must share out the rows of its chain, and each reads all the weights.
/// That pays only for a larger tensor.
constexpr int64_t least_bytes_before_product = 256 << 10;
/// With more multiply-adds for each element, computing a border twice costs more than the trip through memory.
constexpr int64_t most_cheap_steps = 160;
constexpr int64_t largest_window = 49;

struct Group {
  std::vector<int> stages;
  std::set<int> loaded;
  const Stage* normalised = nullptr;  ///< The stage that a normalisation in this group would end in.
  bool normalises = false;
};

int64_t size_of(const Stage& stage) { return element_count(stage.tensor.shape); }

int64_t reduction_steps(const Stage& stage) {
  const std::vector<Expr> reductions = reductions_in(stage.body);
  return reductions.empty() ? 0 : element_count(extents_of(reductions[0]->axes));
}

std::vector<Expr> reduced_loads(const Stage& stage) {
  const std::vector<Expr> reductions = reductions_in(stage.body);
  return reductions.empty() ? reductions : find_all(reductions[0], Op::load);
}

class Grouping {
 public:
  explicit Grouping(const Dataflow& flow) : flow_(flow), users_(find_users(flow)) {}

  std::vector<std::vector<int>> run() {
    for (auto entry = flow_.stages.rbegin(); entry != flow_.stages.rend(); ++entry) {
      const auto& [id, stage] = *entry;
      std::set<int> roots;
      for (const int user : users_[id]) roots.insert(root_of_.at(user));
      const bool joins = !stage.is_output && roots.size() == 1 && join(stage, groups_[*roots.begin()]);
      Group& group = groups_[root_of_[id] = joins ? *roots.begin() : id];
      if (!joins && !is_contraction(flow_, stage)) group.normalised = &stage;
      group.stages.insert(group.stages.begin(), id);
      for (const int used : loaded_tensors(stage.body)) group.loaded.insert(used);
    }
    std::vector<std::vector<int>> result;
    for (auto& [root, group] : groups_) result.push_back(std::move(group.stages));
    return result;
  }

 private:
  bool join(const Stage& stage, Group& group) {
    if (group.stages.size() >= largest_group) return false;
    if (group.normalised != nullptr && !is_contraction(flow_, stage) && normalises(stage, group)) {
      group.normalises = group.normalises || reduction_steps(stage) > 0;
      return true;
    }
    const Stage& root = flow_.stages.at(group.stages.back());
    if (group.normalises) {
      // Attention: the product that makes the scores joins the softmax and the product that uses them.
      const bool makes_scores =
          group.normalised != nullptr && group.normalised != &root && is_weightless_product(stage);
      if (makes_scores) group.normalised = nullptr;
      return makes_scores;
    }
    const std::set<int>& readers = users_[stage.tensor.id];
    if (readers.size() != 1 || !chains(stage, flow_.stages.at(*readers.begin()))) return false;
    group.normalised = reduction_steps(stage) == 0 && is_weightless_product(root) ? &stage : nullptr;
    return true;
  }

  /// A normalisation reduces a tensor and then reads it again beside the result, which is best done a row at a time.
  /// Such a reduction joins its readers, and so do the elementwise stages that they share.
  bool normalises(const Stage& stage, const Group& group) const {
    const int64_t size = size_of(stage);
    const int64_t whole = size_of(*group.normalised);
    if (reduction_steps(stage) == 0) {
      return reduction_steps(*group.normalised) == 0 &&
             (size < whole ? reads_statistic(stage, whole) : size == whole && group.normalises);
    }
    const auto read_again = [&](const Expr& load) { return group.loaded.contains(load->tensor.id); };
    return size < whole && std::ranges::any_of(reduced_loads(stage), read_again);
  }

  bool is_data(const Expr& load) const { return !flow_.graph.is_constant(load->tensor); }

  bool is_weightless_product(const Stage& stage) const {
    const std::vector<Expr> loads = reduced_loads(stage);
    return loads.size() == 2 && is_data(loads[0]) && is_data(loads[1]) && is_contraction(flow_, stage);
  }

  /// A depthwise convolution or a pooling: a small window that keeps the channels apart.
  bool is_window(const Stage& stage) const {
    const auto per_channel = [&](const Expr& load) {
      return !is_data(load) || (!load->indices.empty() && load->indices.back() == stage.axes.back());
    };
    const int64_t steps = reduction_steps(stage);
    return steps > 0 && steps <= largest_window && !stage.axes.empty() && size_of(stage) > stage.axes.back().extent &&
           std::ranges::all_of(reduced_loads(stage), per_channel) && !is_weightless_product(stage);
  }

  /// Whether the stage reads something like a mean: fewer than `size` values, which no contraction made.
  bool reads_statistic(const Stage& stage, int64_t size) const {
    return std::ranges::any_of(loaded_tensors(stage.body), [&](int id) {
      const auto found = flow_.stages.find(id);
      if (found == flow_.stages.end() || size_of(found->second) >= size) return false;
      const Stage& producer = found->second;
      return reduction_steps(producer) > 0 && !is_contraction(flow_, producer);
    });
  }

  /// Whether `stage` is cheap enough beside its memory traffic to be computed for each block of its one reader.
  bool chains(const Stage& stage, const Stage& reader) const {
    std::vector<Expr> loads = reduced_loads(reader);
    std::erase_if(loads, [&](const Expr& load) { return load->tensor.id != stage.tensor.id; });
    if (loads.size() != 1 || has_lookup(loads[0]) || reader.axes.empty()) return false;
    const int64_t bytes = size_of(stage) * byte_size(stage.tensor.type);
    const bool is_elementwise = reduction_steps(stage) == 0;
    if (is_elementwise && reads_statistic(stage, size_of(stage)) && !is_weightless_product(reader)) return false;
    if (is_window(reader)) {
      return bytes >= least_chained_bytes &&
             (is_elementwise || (is_contraction(flow_, stage) && reduction_steps(stage) <= most_cheap_steps));
    }
    const Var& columns = reader.axes.back();
    const bool is_pointwise = columns.extent > 1 && !uses(loads[0], columns) &&
                              evaluations(reader, loads[0]) == static_cast<double>(size_of(stage) * columns.extent);
    return is_pointwise && size_of(reader) > columns.extent &&
           (is_elementwise || (bytes >= least_bytes_before_product && is_window(stage)));
  }

  const Dataflow& flow_;
  std::map<int, std::set<int>> users_;
  std::map<int, int> root_of_;
  std::map<int, Group> groups_;
};

}  // namespace

std::vector<std::vector<int>> group_stages(const Dataflow& flow) { return Grouping(flow).run(); }

}  // namespace nt
