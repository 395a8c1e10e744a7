// Fourier transforms, and the filters that go with them.
#include <cmath>

#include "frontend/onnx/operators.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/fourier.hpp"
#include "graph/ops/movement.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

Values dft_node(Node& node) {
  const Tensor& x = node.input(0);
  const int64_t given = node.opset < 20 ? node.integer("axis", 1) : node.has_input(2) ? node.constant_integer(2) : -2;
  const int axis = resolve_axis(given, x.rank());
  require(axis + 1 < x.rank(), "the last axis holds the parts of each number, and cannot be transformed");
  Fourier how{.inverse = node.flag("inverse"), .one_sided = node.flag("onesided")};
  how.length = node.has_input(1)              ? node.constant_integer(1)
               : how.inverse && how.one_sided ? int64_t{2 * (x.shape[axis] - 1)}
                                              : int64_t{x.shape[axis]};
  Axes order = axis_range(0, x.rank());
  std::swap(order[axis], order[x.rank() - 2]);
  return {transpose(node.graph, fourier(node.graph, transpose(node.graph, x, order), how), order)};
}

Values stft_node(Node& node) {
  Graph& graph = node.graph;
  const Tensor signal = node.input(0).rank() == 2 ? unsqueeze(graph, node.input(0), {2}) : node.input(0);
  require_rank(signal, 3, "the signal");
  const std::optional<Tensor> window = node.optional_input(2);
  if (window) require_rank(*window, 1, "the window");
  const int64_t step = node.constant_integer(1);
  const int64_t length =
      node.has_input(3) ? node.constant_integer(3) : int64_t{window ? window->shape[0] : signal.shape[1]};
  require(step > 0 && length > 0, "the step and the length of a frame must be positive");
  require_bounded(step, "the step");
  require_bounded(length, "the length");
  require(require_at_most(graph, length, signal.shape[1]), "a signal of {} is shorter than a frame of {}",
          signal.shape[1], length);
  const Shape shape{signal.shape[0], larger((signal.shape[1] - length) / step + 1, 0), length, signal.shape[2]};
  Tensor frames = view(graph, signal, shape, [&](const Indices& i) { return Indices{i[0], i[1] * step + i[2], i[3]}; });
  if (window) {
    require_shape(*window, {length}, "the window");
    frames = map(graph, "window", frames, unsqueeze(graph, *window, {1}), std::multiplies<>());
  }
  return {fourier(graph, frames, {.length = length, .one_sided = node.flag("onesided", true)})};
}

Values mel_weights(Node& node) {
  const int64_t bands = node.constant_integer(0), length = node.constant_integer(1), rate = node.constant_integer(2);
  require(bands > 0 && length > 0 && rate > 0, "the bands, the length and the rate must be positive");
  const int64_t bins = length / 2 + 1;
  require_table({bins, bands}, "the matrix");
  const auto mel = [&](int position) {
    const std::vector<double> hertz = node.constant(position).reals();
    require(hertz.size() == 1 && hertz[0] >= 0 && hertz[0] <= static_cast<double>(rate),
            "{} must be one frequency from 0 to the rate", node.describe_input(position));
    return 2595 * std::log10(1 + hertz[0] / 700);
  };
  const double low = mel(3), spacing = (mel(4) - low) / static_cast<double>(bands + 2);
  const auto edge = [&](int64_t number) {
    const double hertz = 700 * (std::pow(10, (low + static_cast<double>(number) * spacing) / 2595) - 1);
    return std::floor(static_cast<double>(length + 1) * hertz / static_cast<double>(rate));
  };
  Array weights(element_type(node.integer("output_datatype", 1)), {bins, bands});
  for (int64_t band = 0; band < bands; ++band) {
    const double first = edge(band), peak = edge(band + 1), last = edge(band + 2);
    for (auto bin = static_cast<int64_t>(first); bin < bins && static_cast<double>(bin) <= last; ++bin) {
      const auto at = static_cast<double>(bin);
      weights.set_real(bin * bands + band, at == peak  ? 1
                                           : at < peak ? (at - first) / (peak - first)
                                                       : (last - at) / (last - peak));
    }
  }
  return {exact<Value>(node.graph, node.graph.constant(weights))};
}

}  // namespace

Operators signal_operators() {
  return {
      {"DFT", dft_node, "constant length and axis"},
      {"STFT", stft_node, "constant step and length"},
      {"MelWeightMatrix", mel_weights, "constant inputs"},
  };
}

}  // namespace nt::onnx
