// The normalisations, activations and products that ONNX Runtime's optimiser makes of several nodes. They are written
// out as the stages of those nodes again, and nettune's own passes fuse them.
#include "frontend/onnx/operators.hpp"
#include "frontend/onnx/operators/activations.hpp"
#include "frontend/onnx/operators/convolution.hpp"
#include "frontend/onnx/operators/matrix.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/normalization.hpp"
#include "graph/ops/reduction.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

constexpr float contributed_epsilon = 1e-12F;

Tensor with_skip(Node& node, int bias) {
  require_broadcasts_to(node.graph, node.input(1), node.input(0).shape, "the skipped input");
  return binary(node.graph, Op::add, with_optional_bias(node, node.input(0), bias), node.input(1));
}

Values skip_layer_norm(Node& node) {
  const Tensor sum = with_skip(node, 4);
  const Normalized normalized = layer_norm(node.graph, sum, {-1}, node.input(2), node.optional_input(3),
                                           node.real("epsilon", contributed_epsilon));
  return {normalized.result, {normalized.mean, DType::f32}, {normalized.inverse_deviation, DType::f32}, sum};
}

Values skip_rms_norm(Node& node) {
  const Tensor sum = with_skip(node, 3);
  return {rms_norm(node.graph, sum, {-1}, node.input(2), node.real("epsilon", contributed_epsilon)), {}, {}, sum};
}

Values embed_layer_norm(Node& node) {
  Graph& graph = node.graph;
  node.accept("mask_index_type");  // It says only whether the second output is there.
  const Tensor& words = node.input(0);
  require_rank(words, 2, "input_ids");
  require(node.has_input(1) == node.has_input(4), "segment_ids and segment_embedding must be given together");
  const auto rows_of = [&](int table, int ids) {
    require_rank(node.input(table), 2, node.describe_input(table));
    require_broadcasts_to(graph, node.input(ids), words.shape, node.describe_input(ids));
    return gather(graph, node.input(table), node.input(ids), 0, 0, Negative::error);
  };
  const auto first_positions = [&] {
    const Tensor& table = node.input(3);
    require_rank(table, 2, "position_embedding");
    require(require_at_most(graph, words.shape[1], table.shape[0]), "{} tokens are more than its {} positions",
            words.shape[1], table.shape[0]);
    return view(graph, table, {words.shape[1], table.shape[1]}, [](const Indices& i) { return i; });
  };
  const Tensor positions = node.has_input(8) ? rows_of(3, 8) : first_positions();
  Tensor sum = binary(graph, Op::add, rows_of(2, 0), positions);
  if (node.has_input(1)) sum = binary(graph, Op::add, sum, rows_of(4, 1));
  const double epsilon = node.real("epsilon", contributed_epsilon);
  Tensor lengths = zeros(graph, DType::i32, {words.shape[0]});
  if (node.has_input(7)) {
    require_shape(graph, node.input(7), words.shape, "the mask");
    const auto is_token = [](const Expr& mask) { return cast(DType::i32, equal(mask, 1)); };
    lengths = reduce_axes(graph, node.input(7), {1}, {.keep_axes = false, .name = "length", .before = is_token});
  }
  return {layer_norm(graph, sum, {2}, node.input(5), node.input(6), epsilon).result, lengths, sum};
}

Values biased_gelu(Node& node, const UnaryFunction& function) {
  return {map(node.graph, "gelu", with_optional_bias(node, node.input(0), 1), function)};
}

Values quick_gelu(Node& node) {
  const double alpha = node.real("alpha", 1.702F);
  return {
      map(node.graph, "swish", node.input(0), [&](const Expr& x) { return x * sigmoid(alpha == 1 ? x : x * alpha); })};
}

Values activated(Node& node, const Tensor& x, const NextParameter& alpha, const NextParameter& beta) {
  const std::string name = node.has("activation") ? node.text("activation") : "";
  return {name.empty() ? x : map(node.graph, "activation", x, activation_named(name, alpha, beta))};
}

Values fused_conv(Node& node) {
  Tensor result = convolve(node, node.input(0), node.input(1));
  if (node.has_input(2)) result = add_channel_bias(node.graph, result, node.input(2));
  if (node.has_input(3)) {
    require_shape(node.graph, node.input(3), result.shape, "the added input");
    result = binary(node.graph, Op::add, result, node.input(3));
  }
  const NextParameter parameters = in_order(node.reals("activation_params"));
  return activated(node, result, parameters, parameters);
}

Values fused_gemm(Node& node) {
  const char* second = node.has("activation_gamma") ? "activation_gamma" : "activation_beta";
  return activated(
      node, general_product(node), [&](float fallback) { return node.real("activation_alpha", fallback); },
      [&](float fallback) { return node.real(second, fallback); });
}

/// With `batch_flag`, the rows are the first axis, and the batch's axes follow them.
Tensor fused_factor(Node& node, int position, std::string_view flag, std::string_view batch_flag) {
  const Tensor& x = node.input(position);
  const int rank = x.rank();
  Axes order = axis_range(0, rank);
  if (node.flag(batch_flag)) {
    require(rank > 2, "{} needs three axes or more, but the shape is {}", batch_flag, to_string(x.shape));
    order = joined(axis_range(1, rank - 1), {0, rank - 1});
  }
  if (node.flag(flag) && rank > 1) std::swap(order[rank - 2], order[rank - 1]);
  return transpose(node.graph, x, order);
}

Values fused_matmul(Node& node) {
  const Tensor rows = fused_factor(node, 0, "transA", "transBatchA");
  const Tensor product = matmul(node.graph, rows, fused_factor(node, 1, "transB", "transBatchB"));
  const double alpha = node.real("alpha", 1);
  return {alpha == 1 ? product : map(node.graph, "scale", product, [&](const Expr& v) { return v * alpha; })};
}

}  // namespace

Operators fused_layer_operators() {
  return {
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_rms_norm, "no outputs for training"},
      {"com.microsoft.EmbedLayerNormalization", embed_layer_norm},
      {"com.microsoft.Gelu", [](Node& n) { return Values{map(n.graph, "gelu", n.input(0), gelu)}; }},
      {"com.microsoft.BiasGelu", [](Node& n) { return biased_gelu(n, gelu); }},
      {"com.microsoft.FastGelu", [](Node& n) { return biased_gelu(n, gelu_tanh); }},
      {"com.microsoft.QuickGelu", quick_gelu},
      {"com.microsoft.FusedConv", fused_conv},
      {"com.microsoft.FusedGemm", fused_gemm},
      {"com.microsoft.FusedMatMul", fused_matmul},
  };
}

}  // namespace nt::onnx
