// Attention and rotary embeddings.
#include "graph/ops/attention.hpp"

#include <cmath>

#include "frontend/onnx/operators.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/linear_attention.hpp"
#include "graph/ops/movement.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

Tensor with_heads(Node& node, int position, std::string_view count) {
  const Tensor& x = node.input(position);
  if (x.rank() == 3) return split_heads(node.graph, x, node.integer(count));
  require_rank(x, 4, "an input with separate heads");
  const int64_t heads = node.integer(count, 0);
  require(heads == 0 || heads == x.shape[1], "{} is {}, but the shape is {}", count, heads, to_string(x.shape));
  return x;
}

Tensor after_past(Node& node, int past, const Tensor& recent) {
  return node.has_input(past) ? concat(node.graph, {node.input(past), recent}, 2) : recent;
}

/// How many keys before and after its own position a query sees. A negative number is no bound.
struct Reach {
  int64_t before = -1;
  int64_t after = -1;
};

Reach read_reach(Node& node) {
  Reach reach;
  if (node.opset >= 25) reach = {node.integer("left_window_size", -1), node.integer("right_window_size", -1)};
  require(reach.before >= -1 && reach.after >= -1, "a window's size must be -1 or more");
  if (node.flag("is_causal")) reach.after = 0;
  return reach;
}

Expr hide_unless(const Expr& seen, DType type) {
  return select(seen, real_constant(type, 0), real_constant(type, -infinity));
}

Tensor mask_bias(Node& node, DType type, const Extent& keys) {
  const Tensor& given = node.input(3);
  const Tensor mask = given.type == DType::boolean
                          ? map(node.graph, "", given, [&](const Expr& seen) { return hide_unless(seen, type); })
                          : convert(node.graph, given, type);
  // From operator set 24, a mask may leave out the last keys, which hides them.
  Shape missing(mask.rank(), 0);
  if (node.opset >= 24 && mask.rank() > 0) missing.back() = larger(0, keys - mask.shape.back());
  return pad(node.graph, mask, Shape(mask.rank(), 0), missing, PadMode::constant, real_constant(type, -infinity));
}

/// Hides the keys that are out of a query's reach, and those that only pad a cache. The queries follow the past keys;
/// in a padded cache they are the last of the real ones.
std::optional<Tensor> position_bias(Node& node, const Tensor& query, const Reach& reach, const Extent& keys,
                                    const Extent& past_keys) {
  const std::optional<Tensor> lengths = node.optional_input(6);
  const bool is_bounded = reach.before >= 0 || reach.after >= 0;
  if (!lengths && !is_bounded) return std::nullopt;
  if (lengths) require_shape(node.graph, *lengths, {query.shape[0]}, "nonpad_kv_seqlen");
  const Extent queries = query.shape[2];
  const Shape shape = lengths ? Shape{query.shape[0], 1, is_bounded ? queries : Extent(1), keys} : Shape{queries, keys};
  return node.graph.compute("", shape, [&](const Indices& i) {
    const Index length = lengths ? lookup(load(*lengths, {i[0]}), keys + 1) : Index(keys);
    const Index position = i[i.size() - 2] + (lengths ? length - queries : Index(past_keys));
    const auto is_at_most = [](const Index& a, int64_t b) { return apply(Op::le, {index_value(a), index_value(b)}); };
    Expr seen = is_at_most(i.back() - length, -1);
    if (reach.before >= 0) seen = both(seen, is_at_most(position - i.back(), reach.before));
    if (reach.after >= 0) seen = both(seen, is_at_most(i.back() - position, reach.after));
    return hide_unless(seen, query.type);
  });
}

Values attention_node(Node& node) {
  require(node.has_input(4) == node.has_input(5), "past_key and past_value must be given together");
  require(!node.has_input(4) || !node.has_input(6), "nonpad_kv_seqlen and past_key cannot both be given");
  const Tensor query = with_heads(node, 0, "q_num_heads");
  const Tensor recent_keys = with_heads(node, 1, "kv_num_heads");
  const Tensor keys = after_past(node, 4, recent_keys);
  const Tensor values = after_past(node, 5, with_heads(node, 2, "kv_num_heads"));
  const Reach reach = read_reach(node);
  AttentionOptions options{
      .bias = position_bias(node, query, reach, keys.shape[2], keys.shape[2] - recent_keys.shape[2]),
      .softcap = node.real("softcap", 0),
      .hides_rows = node.has_input(3) || node.has_input(6) || reach.before >= 0};
  if (node.has_input(3)) {
    const Tensor mask = mask_bias(node, query.type, keys.shape[2]);
    options.bias = options.bias ? map(node.graph, "", mask, *options.bias, std::plus<>()) : mask;
  }
  if (node.has("scale")) options.scale = node.real("scale", 1);
  if (node.has("softmax_precision")) {
    const DType type = element_type(node.integer("softmax_precision"));
    require(is_float(type), "softmax_precision must be a float type, not {}", to_string(type));
    if (type != node.value(0).type) options.softmax_type = type;
  }
  const Attention steps = attention(node.graph, query, keys, values, options);
  const std::vector<Tensor> shown{steps.scores, steps.capped, steps.biased, steps.weights};
  const int64_t mode = node.integer("qk_matmul_output_mode", 0);
  require(mode >= 0 && mode < shown.size(), "qk_matmul_output_mode {} is not supported", mode);
  return {node.input(0).rank() == 3 ? merge_heads(node.graph, steps.result) : steps.result, keys, values, shown[mode]};
}

Values linear_attention_node(Node& node) {
  Graph& graph = node.graph;
  node.accept("chunk_size");
  const std::string_view rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  require(node.has_input(4) == rule.starts_with("gated") && node.has_input(5) == rule.ends_with("delta"),
          "the update rule \"{}\" takes a decay exactly if it is gated, and a beta exactly if it is a delta rule",
          rule);
  const int64_t key_heads = node.integer("kv_num_heads");
  const int64_t stated_heads = node.opset < 29 ? 0 : node.integer("v_num_heads", 0);
  const int64_t heads = stated_heads == 0 ? key_heads : stated_heads;
  LinearAttentionInputs in{split_heads(graph, node.input(0), node.integer("q_num_heads")),
                           split_heads(graph, node.input(1), key_heads), split_heads(graph, node.input(2), heads)};
  const Shape state{in.query.shape[0], heads, in.key.shape[3], in.value.shape[3]};
  in.state = node.has_input(3) ? node.input(3) : zeros(graph, in.value.type, state);
  if (node.has_input(4)) in.decay = split_heads(graph, node.input(4), heads);
  if (node.has_input(5)) {
    require_rank(node.input(5), 3, "beta");
    in.rate = split_heads(graph, node.input(5), node.input(5).shape[2]);
  }
  in.scale = node.real("scale", 0) != 0 ? node.real("scale", 0) : 1 / std::sqrt(static_cast<double>(in.key.shape[3]));
  node.expansion.add(std::min<int64_t>(in.query.shape[2], most_steps));  // Each step counts as a node.
  const auto [result, states] = linear_attention(graph, in);
  const std::optional<DType> state_type = node.value(node.has_input(3) ? 3 : 0).type;
  Values outputs{merge_heads(graph, result), {states.empty() ? in.state : states.back(), state_type}};
  if (node.opset >= 29 && node.wants(2)) {
    const Shape none = joined({state[0], 0}, part(state, 1, 4));
    outputs.emplace_back(states.empty() ? zeros(graph, in.state.type, none) : stack(graph, states, 1), state_type);
  }
  return outputs;
}

Values rotary_embedding(Node& node) {
  const Tensor x = with_heads(node, 0, "num_heads");
  const int64_t rotated = node.integer("rotary_embedding_dim", 0);
  const int64_t pairs = (rotated == 0 ? int64_t{x.shape[3]} : rotated) / 2;
  const auto angles = [&](int position) {
    const Tensor& cache = node.input(position);
    require(cache.rank() > 0 && cache.shape.back() == pairs,
            "a cache of shape {} does not hold {} angles for each position", to_string(cache.shape), pairs);
    return node.has_input(3) ? gather(node.graph, cache, node.input(3), 0) : cache;
  };
  const Tensor cosines = angles(1);
  const Tensor result = rotate_pairs(node.graph, x, cosines, angles(2), node.flag("interleaved"));
  return {node.input(0).rank() == 3 ? merge_heads(node.graph, result) : result};
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", attention_node},
      {"LinearAttention", linear_attention_node, "unrolled over time"},
      {"RotaryEmbedding", rotary_embedding},
  };
}

}  // namespace nt::onnx
