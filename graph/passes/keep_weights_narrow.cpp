#include <algorithm>

#include "graph/expr/narrow.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/passes/constant_parts.hpp"
#include "graph/passes/passes.hpp"

namespace nt {
namespace {

/// Dequantising takes a few stages of a few operations. Anything longer is better done once, when compiling.
constexpr int most_widening_stages = 6;
constexpr int64_t most_widening_nodes = 40;
constexpr int64_t largest_winograd_stride = 2;

/// The half-precision type that a constant's values were widened from, if they have only been moved since.
std::optional<DType> half_origin(const Graph& graph, const Tensor& tensor, int depth) {
  const Stage* definition = graph.stage(tensor.id);
  if (is_half(tensor.type)) return tensor.type;
  if (definition == nullptr || tensor.type != DType::f32 || depth == most_widening_stages) return std::nullopt;
  std::set<std::optional<DType>> origins;
  visit(definition->body, [&](const Expr& node) {
    if (node.type() == DType::boolean) return false;
    const bool is_zero = (node->op == Op::load ? node->args[0] : node) == constant_like(node, 0);
    const bool widens = node->op == Op::cast && node.type() == DType::f32 && node->args[0]->op == Op::load;
    if (node->op == Op::load && is_zero) {
      origins.insert(half_origin(graph, node->tensor, depth + 1));
    } else if (!is_zero && !widens && node->op != Op::select) {
      origins.insert(std::nullopt);
    }
    return true;
  });
  return origins.size() == 1 ? *origins.begin() : std::nullopt;
}

/// What a load of a computed constant gives, in terms of narrower constants. It is null if there are none.
Expr from_narrow_sources(Graph& graph, const Expr& load, int depth) {
  const Tensor& tensor = load->tensor;
  const int64_t size = capacity_of(tensor.shape);
  const Stage* definition = graph.stage(tensor.id);
  if (definition == nullptr || size < least_narrow_elements || depth == most_widening_stages) return {};
  const Expr& body = definition->body;
  if (has_reduction(body) || has_lookup(body)) return {};
  if (!find_all(body, Op::in_range).empty()) {
    // A concatenation or a padding is made when compiling, in the narrow type.
    const std::optional<DType> half = tensor.type == DType::f32 ? half_origin(graph, tensor, depth) : std::nullopt;
    if (!half || load->args[0]->real != 0) return {};
    const Tensor table = define_table(graph, definition->axes, cast(*half, body));
    return cast(DType::f32, nt::load(table, load->indices));
  }
  const bool has_nibbles = std::ranges::any_of(find_all(body, Op::bit_and), is_nibble);
  bool is_narrower = false;
  const Expr narrowed = rewrite(body, [&](const Expr& node) {
    const int64_t count = node->op == Op::load ? capacity_of(node->tensor.shape) : 0;
    if (count < (has_nibbles ? size / 2 : size)) return node;
    const Expr deeper = has_nibbles ? Expr() : from_narrow_sources(graph, node, depth + 1);
    is_narrower = is_narrower || deeper || has_nibbles ||
                  (is_narrow(node.type()) && byte_size(node.type()) < byte_size(tensor.type));
    return deeper ? deeper : node;
  });
  if (!is_narrower || node_count(narrowed) > most_widening_nodes) return {};
  return inline_load({tensor, definition->axes, narrowed}, load);
}

/// A file pairs nibbles along its tensor's last axis. A kernel needs them paired along the sum, as each lane then
/// reads a byte of its own.
Expr paired_along_sum(Graph& graph, const Stage& stage, const Expr& weight) {
  const std::vector<Expr> sums = reductions_in(stage.body);
  std::vector<Var> vars = used_vars(weight, scope_of(stage));
  if (sums.size() != 1 || has_lookup(weight) || depends_on_sizes(weight)) return weight;
  const Var& steps = sums[0]->axes.back();
  const auto place = std::ranges::find(vars, steps);
  const int64_t stored = capacity_of(graph.tensor(loaded_tensors(weight)[0]).shape);
  if (place == vars.end() || steps.extent % 2 != 0 || capacity_of(extents_of(vars)) > 2 * stored) return weight;
  const Var pair = *place = fresh_var(steps.extent / 2);
  const auto half = [&](int which) { return substitute(weight, {{steps, Index(pair) * 2 + which}}); };
  const Tensor pairs = define_table(graph, vars, byte_of_nibbles(half(0), half(1)));
  return nibble(load(pairs, substitute(to_indices(vars), {{pair, Index(steps) / 2}})), Index(steps) % 2);
}

}  // namespace

void keep_weights_narrow(Dataflow& flow) {
  for (auto& entry : flow.stages) {
    Stage& stage = entry.second;
    const std::optional<Contraction> sum = find_contraction(stage.axes, stage.body);
    const auto is_dense = [](const SlidingWindow& window) { return window.stride <= largest_winograd_stride; };
    const bool is_dense_window =
        sum && !sum->windows.empty() && !sum->depth.empty() && std::ranges::all_of(sum->windows, is_dense);
    stage.body = rewrite(stage.body, [&](const Expr& node) {
      if (node->op != Op::load || !flow.graph.is_constant(node->tensor)) return node;
      const Expr narrow = from_narrow_sources(flow.graph, node, 0);
      // Winograd's algorithm gains more than narrow weights do, and takes only floats.
      if (!narrow || (is_dense_window && !(narrow->op == Op::cast && is_half(narrow->args[0].type())))) return node;
      return rewrite(
          narrow, [&](const Expr& part) { return is_nibble(part) ? paired_along_sum(flow.graph, stage, part) : part; });
    });
  }
}

}  // namespace nt
