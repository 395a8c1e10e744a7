// GroupQueryAttention and RotaryEmbedding of the domain com.microsoft, of which exported language models are built.
#include "frontend/onnx/operators.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/counts.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/movement.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

/// The tables at `cosines` and after it have a row of angles for each position. `positions` is (batch, token).
Tensor rotate_by_position(Node& node, const Tensor& x, int cosines, const Tensor& positions, bool interleaved) {
  const auto angles = [&](int table) {
    require_rank(node.input(table), 2, node.describe_input(table));
    return gather(node.graph, node.input(table), positions, 0, 0, Negative::error);
  };
  const Tensor first = angles(cosines);
  return rotate_pairs(node.graph, x, first, angles(cosines + 1), interleaved);
}

Values rotary_embedding_by_position(Node& node) {
  Graph& graph = node.graph;
  require(!node.flag("is_packed_batching"), "is_packed_batching is not supported");
  require(node.real("scale", 1) == 1, "a scale other than 1 is not supported");
  require_rank(node.input(2), 2, "the cosines");
  const int64_t rotated = 2 * node.input(2).shape[1], stated = node.integer("rotary_embedding_dim", 0);
  require(rotated > 0 && (stated == 0 || stated == rotated), "its tables rotate {} features, not {}", rotated, stated);
  Tensor x = node.input(0);
  int64_t heads = node.integer("num_heads", 0);
  if (x.rank() == 3) x = split_heads(graph, x, heads > 0 ? heads : int64_t{x.shape[2] / rotated});
  require_rank(x, 4, "an input with separate heads");
  Tensor positions = node.input(1);
  if (positions.rank() < 2) {
    const Tensor first = reshape(graph, positions, {});
    positions = graph.compute("", {1, x.shape[2]},
                              [&](const Indices& i) { return cast(DType::i64, load(first, {})) + index_value(i[1]); });
  }
  const Tensor result = rotate_by_position(node, x, 2, positions, node.flag("interleaved"));
  return {node.input(0).rank() == 3 ? merge_heads(graph, result) : result};
}

/// Where the new tokens go in the cache of keys and values.
///
/// Each entry of the batch has a length of its own, and its new tokens are the last ones within that. The exception is
/// a prompt, whose tokens start at 0 and may end in padding. The cache either grows by the new tokens, or has room for
/// them already.
class CachePlan {
 public:
  CachePlan(Node& node, const Tensor& query) : graph_(node.graph), tokens_(query.shape[2]) {
    require(node.has_input(3) == node.has_input(4), "past_key and past_value must be given together");
    if (node.has_input(3)) require_rank(node.input(3), 4, "past_key");
    past_ = node.has_input(3) ? node.input(3).shape[2] : Extent(0);
    const Tensor total = reshape(graph_, convert(graph_, node.input(6), DType::i64), {});
    length_ = cache_length(total);
    const Tensor last = reshape(graph_, convert(graph_, node.input(5), DType::i64), {query.shape[0]});
    ends_ = map(graph_, "", last, [](const Expr& position) { return position + 1; });
    starts_ = map(graph_, "", ends_, [&](const Expr& end) { return relu(end - index_value(tokens_)); });
    is_prompt_ = map(graph_, "", total, [&](const Expr& all) { return equal(all, index_value(tokens_)); });
    // A lone sequence needs no padding, so its cache can be a plain concatenation, which can grow in place.
    appends_ = length_ == past_ + tokens_ && (past_ == 0 || (past_.varies() && query.shape[0] == 1));
    const auto fits = [&](const Expr& end, const Expr& all, const Expr& start) {
      const Expr in_cache = both(above(end, 0), apply(Op::le, {end, all}));
      return appends_ ? both(in_cache, equal(start, index_value(past_))) : in_cache;
    };
    graph_.check(
        appends_ ? "check that seqlens_k counts the whole cache, with no padding"
                 : "check that seqlens_k lies within total_sequence_length",
        map_all(graph_, "", {ends_, total, starts_}, [&](const Elements& e) { return fits(e[0], e[1], e[2]); }));
  }

  const Extent& length() const { return length_; }
  /// The position of a new token.
  Expr position(const Index& entry, const Index& token) const {
    return appends_ ? index_value(token + Index(past_)) : load(starts_, {entry}) + index_value(token);
  }
  Expr end(const Index& entry) const { return load(ends_, {entry}); }
  Expr is_prompt() const { return broadcast_load(graph_, is_prompt_, {}); }
  /// Whether every entry's new tokens follow the whole past.
  bool appends() const { return appends_; }

  /// The cache after this run. Places after an entry's new tokens are zero.
  Tensor present(const std::optional<Tensor>& past, const Tensor& recent) const {
    if (!past) return recent;
    if (appends_) return concat(graph_, {*past, recent}, 2);
    require_shape(graph_, *past, with(recent.shape, 2, past_), "the past");
    const Shape shape = with(recent.shape, 2, length_);
    return graph_.compute("update_cache " + to_string(shape), shape, [&](const Indices& i) {
      const Expr token = index_value(i[2]) - load(starts_, {i[0]});
      // One place past the new tokens stands for all later ones, and reads as zero.
      const Index place = lookup(minimum(relu(token), index_value(tokens_)), tokens_ + 1);
      return select(below(token, 0), load(*past, i), load(recent, with(i, 2, place)));
    });
  }

 private:
  Extent cache_length(const Tensor& total) const {
    const Extent grown = past_ + tokens_;
    const std::optional<Shape> known =
        graph_.is_constant(total) ? Shape(graph_.value(total).integers()) : graph_.sizes(total);
    if (!known && !past_.varies() && past_ > 0) {
      // Only the run can tell whether the cache has room or grows.
      return past_ + count_of(graph_, graph_.element(total, 0) - index_value(past_), tokens_);
    }
    if (!known) {
      graph_.check("check that total_sequence_length counts the past and the new tokens",
                   map(graph_, "", total, [&](const Expr& all) { return equal(all, index_value(grown)); }));
      return grown;
    }
    const Extent all = known->front();
    if (past_ != 0 && surely_at_most(all, past_)) return past_;
    require(graph_.require_equal(all, grown).has_value(),
            "total_sequence_length is {}, but there are {} past tokens and {} new ones", all, past_, tokens_);
    return grown;
  }

  Graph& graph_;
  Extent tokens_, past_, length_;
  Tensor ends_, starts_, is_prompt_;
  bool appends_ = false;
};

Tensor token_positions(Node& node, const CachePlan& cache, const Shape& shape) {
  const std::optional<Tensor> given = node.optional_input(9);
  if (given) require_shape(node.graph, *given, shape, "position_ids");
  return node.graph.compute("", shape, [&](const Indices& i) {
    if (!given) return cache.position(i[0], i[1]);
    return select(cache.is_prompt(), load(*given, {0, 0}) + index_value(i[1]), load(*given, i));
  });
}

Tensor order_bias(Node& node, const CachePlan& cache, const Tensor& query) {
  const bool is_causal = node.flag("causal", true);
  const int64_t window = node.integer("local_window_size", -1);
  require(window == -1 || (window > 0 && is_causal), "local_window_size must be -1, or positive if it is causal");
  const Shape shape{cache.appends() && is_causal ? Extent(1) : query.shape[0], 1, query.shape[2], cache.length()};
  const Tensor order = node.graph.compute("", shape, [&](const Indices& i) {
    const Expr key = index_value(i[3]), own = cache.position(i[0], i[2]);
    Expr seen = is_causal ? apply(Op::le, {key, own}) : less(key, cache.end(i[0]));
    if (window > 0) seen = both(seen, less(own, index_value(i[3] + window)));
    return select(seen, real_constant(query.type, 0), real_constant(query.type, -infinity));
  });
  if (!node.has_input(10)) return order;
  // In a cache with room to spare, the bias stops at the last token.
  const Tensor& bias = node.input(10);
  require_rank(bias, 4, "attention_bias");
  const Tensor whole = view(node.graph, bias, with(bias.shape, 3, cache.length()), [](const Indices& i) { return i; });
  return map(node.graph, "", order, whole, std::plus<>());
}

std::array<Tensor, 3> grouped_heads(Node& node) {
  Graph& graph = node.graph;
  const int64_t heads = node.integer("num_heads"), shared = node.integer("kv_num_heads");
  require(node.has_input(1) == node.has_input(2), "key and value must be given together");
  if (node.has_input(1)) {
    return {split_heads(graph, node.input(0), heads), split_heads(graph, node.input(1), shared),
            split_heads(graph, node.input(2), shared)};
  }
  require_bounded(heads, "num_heads");
  require_bounded(shared, "kv_num_heads");
  const auto parts = split(graph, split_heads(graph, node.input(0), heads + 2 * shared), 1, {heads, shared, shared});
  return {parts[0], parts[1], parts[2]};
}

Values group_query_attention(Node& node) {
  Graph& graph = node.graph;
  for (const char* type : {"k_quant_type", "v_quant_type"}) node.choice(type, {"NONE"});
  for (const char* attribute : {"sliding_window_cache", "qk_output"}) {
    require(!node.flag(attribute), "{} is not supported", attribute);
  }
  node.accept("kv_cache_bit_width");
  auto [query, keys, values] = grouped_heads(node);
  const CachePlan cache(node, query);
  const bool interleaved = node.flag("rotary_interleaved");
  if (node.flag("do_rotary")) {
    const Tensor positions = token_positions(node, cache, {query.shape[0], query.shape[2]});
    for (Tensor* x : {&query, &keys}) *x = rotate_by_position(node, *x, 7, positions, interleaved);
  } else {
    for (const int unused : {7, 8, 9}) node.optional_input(unused);
  }
  keys = cache.present(node.optional_input(3), keys);
  values = cache.present(node.optional_input(4), values);
  AttentionOptions options{.bias = order_bias(node, cache, query), .softcap = node.real("softcap", 0)};
  if (const double scale = node.real("scale", 0); scale != 0) options.scale = scale;
  if (node.integer("smooth_softmax", 0) == 1) options.sinks = zeros(graph, query.type, {query.shape[1]});
  if (node.has_input(11)) options.sinks = node.input(11);
  return {merge_heads(graph, attention(graph, query, keys, values, options).result), keys, values};
}

}  // namespace

Operators grouped_attention_operators() {
  return {
      {"com.microsoft.GroupQueryAttention", group_query_attention,
       "no quantised or evicting cache, normalised heads or output of the scores"},
      {"com.microsoft.RotaryEmbedding", rotary_embedding_by_position, "no packed batches or scale"},
  };
}

}  // namespace nt::onnx
