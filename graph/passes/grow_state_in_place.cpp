#include <algorithm>

#include "graph/base/error.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/passes/passes.hpp"

namespace nt {
namespace {

/// In elements. A row of an odd number of cache lines keeps a column's elements out of each other's cache sets.
constexpr int64_t line_elements = 16;

/// Takes away a widening that is undone at once, which a half-precision state goes through.
Expr without_round_trip(const Expr& node) {
  const bool is_round_trip = node->op == Op::cast && is_half(node.type()) && node->args[0]->op == Op::cast &&
                             node->args[0]->args[0].type() == node.type() && is_float(node->args[0].type());
  return is_round_trip ? node->args[0]->args[0] : node;
}

class Growth {
 public:
  Growth(Dataflow& flow, State& state)
      : flow_(flow),
        state_(state),
        past_(flow.graph.inputs()[state.input].tensor),
        present_(flow.graph.outputs()[state.output].tensor) {}

  void run() {
    if (is_empty(present_.shape) || !find_growing_axis()) return;
    LiveStage& stage = flow_.stages.at(present_.id);
    // A half-precision state is joined in float32, which is what the model's other stages read.
    const Expr source = stage.body->op == Op::cast && is_half(present_.type) ? stage.body->args[0] : Expr();
    const bool is_narrowed = source && source->op == Op::load && source->indices == to_indices(stage.axes) &&
                             flow_.stages.contains(source->tensor.id) && source->tensor.shape == present_.shape;
    const Stage joined = is_narrowed ? flow_.stages.at(source->tensor.id) : stage;
    if (!starts_with_past(joined)) return;
    choose_layout(joined.tensor);
    append(joined);
    for (auto& [id, reader] : flow_.stages) {
      reader.body = rewrite(reader.body, [&](const Expr& node) {
        const int read = node->op == Op::load ? node->tensor.id : -1;
        return read == past_.id || read == present_.id || read == joined.tensor.id ? from_cache(node) : node;
      });
    }
    stage.is_output = false;
  }

 private:
  bool find_growing_axis() {
    axis_ = std::ranges::mismatch(past_.shape, present_.shape).in1 - past_.shape.begin();
    if (axis_ == past_.shape.size() || !past_.shape[axis_].varies()) return false;
    Shape grown = past_.shape;
    grown[axis_] = present_.shape[axis_];
    return grown == present_.shape && (grown[axis_] - past_.shape[axis_]).least() >= 0;
  }

  bool starts_with_past(const Stage& joined) const {
    const Indices at = to_indices(fresh_vars(past_.shape));
    Expr element = substitute(joined.body, bind_vars(joined.axes, at));
    if (element->op == Op::load && flow_.stages.contains(element->tensor.id)) {
      element = inline_load(flow_.stages.at(element->tensor.id), element);
    }
    return without_round_trip(cast(present_.type, element)) == load(past_, at);
  }

  /// A product whose results lie along the growing axis, as those of queries and keys do, wants vectors along it.
  void choose_layout(const Tensor& joined) {
    bool goes_last = false;
    for (const auto& [id, stage] : flow_.stages) {
      const std::optional<Contraction> sum = find_contraction(stage.axes, stage.body);
      if (!sum || !sum->is_product() || stage.axes.empty()) continue;
      for (const Expr& load : sum->loads()) {
        goes_last = goes_last || (load->tensor.id == joined.id && load->indices[axis_] == Index(stage.axes.back()));
      }
    }
    for (size_t d = 0; d < past_.shape.size(); ++d) order_.push_back(d);
    if (goes_last) std::ranges::stable_partition(order_, [&](size_t d) { return d != axis_; });
    Shape shape;
    for (const size_t d : order_) shape.push_back(present_.shape[d]);
    if (goes_last)
      shape.back() = (shape.back() + line_elements - 1) / (2 * line_elements) * (2 * line_elements) + line_elements;
    state_.cache = flow_.graph.storage(present_.type, shape);
  }

  Indices in_cache(const Indices& at) const {
    Indices indices;
    for (const size_t d : order_) indices.push_back(at[d]);
    return indices;
  }

  /// The new stage runs where the concatenation did, and so before all that read that.
  void append(const Stage& joined) {
    Shape shape = present_.shape;
    shape[axis_] = shape[axis_] - past_.shape[axis_];
    const auto shifted = [&](Indices at) {
      at[axis_] = at[axis_] + past_.shape[axis_];
      return at;
    };
    const Tensor added = flow_.graph.storage(present_.type, shape);
    const Stage stage = make_stage(added.id, shape, [&](const Indices& at) {
      return cast(present_.type, substitute(joined.body, bind_vars(joined.axes, shifted(at))));
    });
    LiveStage& live = flow_.stages[added.id] = {stage, {{added.id, "append"}}, true};
    live.placement = {state_.cache->shape, in_cache(shifted(to_indices(stage.axes)))};
    state_.appender = added.id;
    flow_.order.insert(std::ranges::find(flow_.order, joined.tensor.id), added.id);
  }

  Expr from_cache(const Expr& original) const {
    const Expr inside = in_range(original->indices[axis_], original->tensor.shape[axis_]);
    const Expr element = load(*state_.cache, in_cache(original->indices), cast(present_.type, original->args[0]));
    return select(inside, cast(original.type(), element), original->args[0]);
  }

  Dataflow& flow_;
  State& state_;
  Tensor past_, present_;
  size_t axis_ = 0;
  std::vector<size_t> order_;  ///< For each axis of the cache, the state's axis that it is.
};

}  // namespace

void grow_state_in_place(Dataflow& flow) {
  for (State& state : flow.graph.states) Growth(flow, state).run();
}

}  // namespace nt
