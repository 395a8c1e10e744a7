// The attentions of the domain com.microsoft that take a mask: Attention, QAttention and MultiHeadAttention.
#include "frontend/onnx/operators.hpp"
#include "frontend/onnx/operators/matrix.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

/// Where a node's optional inputs are. A position of -1 is an input that the operator does not have.
struct MaskInputs {
  int mask = -1;
  int bias = -1;
};

/// Which keys a mask lets the queries see, as (batch, 1, 1 or query, key). A vector holds the number of each entry's
/// keys, and may then hold the first key of each. Any other mask is positive where a key is seen.
Tensor seen_keys(Graph& graph, const Tensor& mask, const Shape& scores) {
  const Extent &batch = scores[0], &keys = scores[3];
  require(is_signed_integer(mask.type), "the mask must hold signed integers, not {}", to_string(mask.type));
  require(mask.rank() >= 1 && mask.rank() <= 3, "a mask of {} axes is not supported", mask.rank());
  if (mask.rank() > 1) {
    const Tensor seen = map(graph, "", mask, [](const Expr& value) { return above(value, 0); });
    return unsqueeze(graph, seen, mask.rank() == 2 ? Axes{1, 2} : Axes{1});
  }
  const bool has_starts = mask.shape[0] == 2 * batch;
  require(has_starts || graph.require_equal(mask.shape[0], batch).has_value(),
          "a mask of {} lengths is not supported for a batch of {}", mask.shape[0], batch);
  return graph.compute("", {batch, 1, 1, keys}, [&](const Indices& i) {
    const Expr key = cast(mask.type, index_value(i[3]));
    const Expr before_end = less(key, load(mask, {i[0]}));
    return has_starts ? both(before_end, apply(Op::le, {load(mask, {i[0] + Index(batch)}), key})) : before_end;
  });
}

/// What is added to the scores: the mask, the order of a unidirectional attention, and the node's own bias.
std::optional<Tensor> score_bias(Node& node, const MaskInputs& at, const Shape& scores, DType type) {
  Graph& graph = node.graph;
  const Expr hidden = real_constant(type, node.real("mask_filter_value", -10000));
  std::optional<Tensor> bias;
  if (node.has_input(at.mask)) {
    bias = map(graph, "", seen_keys(graph, node.input(at.mask), scores),
               [&](const Expr& seen) { return select(seen, real_constant(type, 0), hidden); });
  }
  if (node.flag("unidirectional")) {
    const Tensor is_earlier = graph.compute("", part(scores, 2, 4), [&](const Indices& i) {
      return apply(Op::le, {index_value(i[1] - i[0] - Index(scores[3] - scores[2])), index_value(0)});
    });
    bias = map(graph, "", is_earlier, bias.value_or(zeros(graph, type, {})), [&](const Expr& seen, const Expr& masked) {
      return select(seen, masked, real_constant(type, std::numeric_limits<float>::lowest()));
    });
  }
  if (!node.has_input(at.bias)) return bias;
  return bias ? map(graph, "", *bias, node.input(at.bias), std::plus<>()) : node.input(at.bias);
}

Attention masked_attention(Node& node, const MaskInputs& at, const Tensor& query, const Tensor& keys,
                           const Tensor& values) {
  AttentionOptions options{.bias = score_bias(node, at, with(query.shape, 3, keys.shape[2]), query.type)};
  if (const double scale = node.real("scale", 0); scale != 0) options.scale = scale;
  return attention(node.graph, query, keys, values, options);
}

/// The queries, the keys and the values, each from its own columns of the weights.
using Projections = std::array<Tensor, 3>;

/// The past, at `past`, holds the keys and then the values.
Values self_attention(Node& node, Projections projected, const MaskInputs& at, int past) {
  Graph& graph = node.graph;
  for (const char* attribute : {"do_rotary", "past_present_share_buffer"}) {
    require(!node.flag(attribute), "{} is not supported", attribute);
  }
  node.accept("rotary_embedding_dim");
  for (Tensor& each : projected) each = split_heads(graph, each, node.integer("num_heads"));
  auto& [query, keys, values] = projected;
  Value present;
  if (node.has_input(past) || node.wants(1)) present = stack(graph, {keys, values}, 0);
  if (node.has_input(past)) {
    present = concat(graph, {node.input(past), present.tensor}, 3);
    keys = take(graph, present.tensor, 0, 0);
    values = take(graph, present.tensor, 0, 1);
  }
  return {merge_heads(graph, masked_attention(node, at, query, keys, values).result), present};
}

Shape projected_widths(Node& node) {
  require_rank(node.input(0), 3, "the input");
  require_rank(node.input(1), 2, "the weights");
  const int64_t columns = node.input(1).shape[1];
  const std::vector<int64_t> widths = node.integers("qkv_hidden_sizes", std::vector(3, columns / 3));
  require(widths.size() == 3, "qkv_hidden_sizes must have 3 entries");
  return widths;
}

Values projecting_attention(Node& node) {
  Graph& graph = node.graph;
  const Shape widths = projected_widths(node);
  const std::vector<Tensor> weights = split(graph, node.input(1), 1, widths);
  Projections projected;
  for (int k = 0; k < 3; ++k) {
    projected[k] = matmul(graph, node.input(0), weights[k]);
    if (node.has_input(2)) projected[k] = add_bias(graph, projected[k], split(graph, node.input(2), 0, widths)[k]);
  }
  return self_attention(node, projected, {3, 5}, 4);
}

Values quantised_attention(Node& node) {
  const Shape widths = projected_widths(node);
  const Tensor all = add_bias(node.graph, dequantised_product(node, {0, 3, 6}, {1, 4, 7}), node.input(2));
  const std::vector<Tensor> parts = split(node.graph, all, 2, widths);
  return self_attention(node, {parts[0], parts[1], parts[2]}, {.mask = 5}, 8);
}

Values multi_head_attention(Node& node) {
  Graph& graph = node.graph;
  require(node.input(0).rank() == 3 && node.has_input(2), "packed queries, keys and values are not supported");
  require(node.has_input(6) == node.has_input(7), "past_key and past_value must be given together");
  const int64_t heads = node.integer("num_heads");
  Projections projected;
  Extent start = 0;
  for (int k = 0; k < 3; ++k) {
    Tensor& x = projected[k] = node.input(k);
    // Keys and values that have their heads already come from an earlier step, which added their bias.
    if (x.rank() == 4) continue;
    require_rank(x, 3, node.describe_input(k));
    if (node.has_input(3)) x = add_bias(graph, x, slice(graph, node.input(3), {{0, start, start + x.shape[2]}}));
    start += x.shape[2];
    x = split_heads(graph, x, heads);
  }
  auto& [query, keys, values] = projected;
  require(!node.flag("unidirectional") || graph.require_equal(query.shape[2], keys.shape[2]).has_value(),
          "a unidirectional attention needs as many new keys as queries");
  if (node.has_input(6)) {
    require(node.input(1).rank() == 3, "past_key cannot be given with keys that have their heads already");
    keys = concat(graph, {node.input(6), keys}, 2);
    values = concat(graph, {node.input(7), values}, 2);
  }
  const Attention steps = masked_attention(node, {4, 5}, query, keys, values);
  return {merge_heads(graph, steps.result), keys, values, steps.biased};
}

}  // namespace

Operators fused_attention_operators() {
  constexpr std::string_view limits = "no rotary embedding, shared buffer or mask of 4 axes";
  return {
      {"com.microsoft.Attention", projecting_attention, limits},
      {"com.microsoft.QAttention", quantised_attention, limits},
      {"com.microsoft.MultiHeadAttention", multi_head_attention, "no packed inputs or shared buffer"},
  };
}

}  // namespace nt::onnx
