// BERT-base: a transformer encoder.
#include "graph/ops/attention.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/movement.hpp"
#include "models/networks.hpp"

namespace nt::models {
namespace {

constexpr int64_t vocabulary = 30522;
constexpr int64_t longest_sequence = 512;
constexpr int64_t width = 768;
constexpr int64_t heads = 12;
constexpr int depth = 12;

Tensor encoder_layer(Layers& net, const Tensor& x, const Tensor& mask) {
  const auto project = [&] { return ops::split_heads(net.graph, net.dense(x, width), heads); };
  const Tensor query = project();
  const Tensor key = project();
  const Tensor context = ops::attention(net.graph, query, key, project(), {.bias = mask}).result;
  const Tensor mixed = net.layer_norm(net.add(net.dense(ops::merge_heads(net.graph, context), width), x));
  const Tensor hidden = ops::map(net.graph, "gelu", net.dense(mixed, 4 * width), ops::gelu);
  return net.layer_norm(net.add(net.dense(hidden, width), mixed));
}

}  // namespace

void bert_base(Layers& net, const Dims& dims) {
  const Extent batch = dims.at("batch");
  const Extent length = dims.at("sequence");
  ops::require(length.most() <= longest_sequence, "bert-base takes at most {} tokens, not {}", longest_sequence,
               length.most());
  Graph& graph = net.graph;
  const Tensor tokens = graph.input("input_ids", DType::i64, {batch, length});
  const Tensor attended = graph.input("attention_mask", DType::i64, {batch, length});
  const Tensor mask = ops::map(graph, "mask", ops::reshape(graph, attended, {batch, 1, 1, length}), [](const Expr& on) {
    return select(ops::equal(on, 0), real_constant(DType::f32, -1e4), real_constant(DType::f32, 0));
  });
  const Tensor words = ops::gather(graph, net.weights({vocabulary, width}, 1), tokens, 0);
  const Tensor positions = ops::slice(graph, net.weights({length.most(), width}, 1), {{0, 0, length}});
  Tensor x = net.layer_norm(net.add(words, positions));
  for (int layer = 0; layer < depth; ++layer) x = encoder_layer(net, x, mask);
  graph.output("last_hidden_state", x);
  const Tensor first = net.dense(ops::take(graph, x, 1, 0), width);
  graph.output("pooler_output", ops::map(graph, "tanh", first, [](const Expr& v) { return ops::unary(Op::tanh, v); }));
}

}  // namespace nt::models
