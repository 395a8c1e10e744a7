// Resizing and grid sampling.
#include <algorithm>
#include <cmath>

#include "frontend/onnx/operators.hpp"
#include "graph/ops/grid_sample.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

/// How one axis is resized. It is float32 throughout, as in other runtimes: rounding decides ties between neighbours.
struct Stretch {
  int axis = 0;
  float input = 0;
  float output = 0;
  float scale = 1;
  float crop_start = 0;
  float crop_end = 1;
};

Interpolation interpolation_named(std::string_view name) {
  return name == "nearest"          ? Interpolation::nearest
         : name.ends_with("linear") ? Interpolation::linear
                                    : Interpolation::cubic;
}

float source_of(float x, const Stretch& s, std::string_view mode) {
  if (mode == "asymmetric") return x / s.scale;
  if (mode == "tf_half_pixel_for_nn") return (x + 0.5F) / s.scale;
  if (mode == "align_corners") return s.output > 1 ? x * (s.input - 1) / (s.output - 1) : 0;
  if (mode == "tf_crop_and_resize") {
    if (s.output <= 1) return 0.5F * (s.crop_start + s.crop_end) * (s.input - 1);
    return s.crop_start * (s.input - 1) + x * (s.crop_end - s.crop_start) * (s.input - 1) / (s.output - 1);
  }
  if (mode == "pytorch_half_pixel" && s.output <= 1) return 0;
  const float centring = mode == "half_pixel_symmetric" ? s.input / 2 * (1 - s.output / (s.scale * s.input)) : 0;
  return centring + (x + 0.5F) / s.scale - 0.5F;
}

std::vector<Stretch> stretch_by(const Tensor& x, const Axes& axes, const std::vector<double>& scales) {
  require(scales.size() == axes.size(), "there are {} scales for {} axes", scales.size(), axes.size());
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto input = static_cast<float>(x.shape[axes[i]]);
    const auto scale = static_cast<float>(scales[i]);
    require(scale > 0, "the scale {} is not positive", scale);
    stretches.push_back({static_cast<int>(axes[i]), input, std::floor(input * scale), scale});
  }
  return stretches;
}

std::vector<Stretch> stretch_to(const Tensor& x, const Axes& axes, const Shape& sizes, std::string_view policy) {
  require(sizes.size() == axes.size(), "there are {} sizes for {} axes", sizes.size(), axes.size());
  element_count(sizes);
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto input = static_cast<float>(x.shape[axes[i]]);
    const auto output = static_cast<float>(sizes[i]);
    stretches.push_back({static_cast<int>(axes[i]), input, output, input == output ? 1 : output / input});
  }
  if (policy == "stretch" || stretches.empty()) return stretches;
  const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::scale);
  for (Stretch& s : stretches) {
    s.scale = policy == "not_larger" ? least.scale : most.scale;
    s.output = std::round(s.input * s.scale);
  }
  return stretches;
}

std::vector<ResizeAxis> find_sources(const std::vector<Stretch>& stretches, std::string_view mode) {
  std::vector<ResizeAxis> axes;
  for (const Stretch& s : stretches) {
    if (s.scale == 1 && s.crop_start == 0 && s.crop_end == 1) continue;
    require(s.output <= static_cast<float>(max_elements), "the resized extent {} is too large", s.output);
    require_table({static_cast<int64_t>(s.output)}, "the resized axis");
    ResizeAxis& along = axes.emplace_back(ResizeAxis{s.axis, {}, s.scale});
    for (int64_t x = 0; x < static_cast<int64_t>(s.output); ++x)
      along.sources.push_back(source_of(static_cast<float>(x), s, mode));
  }
  return axes;
}

/// Upsample, and Resize in operator set 10.
Values upsample(Node& node) {
  const Tensor& x = node.input(0);
  const std::vector<double> scales = node.opset < 9 ? node.reals("scales") : node.constant(1).reals();
  const ResizeOptions options{interpolation_named(node.choice("mode", {"nearest", "linear", "bilinear"})),
                              Rounding::floor};
  std::vector<ResizeAxis> axes = find_sources(stretch_by(x, axis_range(0, x.rank()), scales), "asymmetric");
  for (ResizeAxis& along : axes) {
    // The specification is silent on shrinking; ONNX Runtime rounds up.
    if (along.scale >= 1 || options.interpolation != Interpolation::nearest) continue;
    for (double& source : along.sources) source = std::ceil(source);
  }
  return {resize(node.graph, x, axes, options)};
}

ResizeOptions resize_options(Node& node, bool crops) {
  static const std::map<std::string_view, Rounding> roundings{{"round_prefer_floor", Rounding::half_down},
                                                              {"round_prefer_ceil", Rounding::half_up},
                                                              {"floor", Rounding::floor},
                                                              {"ceil", Rounding::ceil}};
  const double outside = node.real("extrapolation_value", 0);
  return {interpolation_named(node.choice("mode", {"nearest", "linear", "cubic"})),
          roundings.at(node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
          node.real("cubic_coeff_a", -0.75),
          node.flag("antialias"),
          node.flag("exclude_outside"),
          crops ? std::optional(outside) : std::nullopt};
}

Values resize_node(Node& node) {
  if (node.opset < 11) return upsample(node);
  const Tensor& x = node.input(0);
  const auto given = [&](int position) {
    return node.has_input(position) && element_count(node.input(position).shape) > 0;
  };
  const Axes axes = resolve_axes(node.integers("axes", axis_range(0, x.rank())), x.rank());
  const std::string_view policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const std::string_view mode = node.choice(
      "coordinate_transformation_mode", {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                         "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  require(given(2) != given(3), "exactly one of scales and sizes must be given");
  std::vector<Stretch> stretches =
      given(2) ? stretch_by(x, axes, node.constant(2).reals()) : stretch_to(x, axes, node.constant_integers(3), policy);
  const bool crops = mode == "tf_crop_and_resize";
  if (given(1) && crops) {
    const std::vector<double> region = node.constant(1).reals();
    require(region.size() == 2 * axes.size(), "roi has {} values for {} axes", region.size(), axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      stretches[i].crop_start = static_cast<float>(region[i]);
      stretches[i].crop_end = static_cast<float>(region[axes.size() + i]);
    }
  }
  for (const Stretch& s : stretches) {
    // ONNX's reference aligns with the fractional extent; PyTorch and ONNX Runtime with the whole one.
    require(mode != "align_corners" || !given(2) || s.input * s.scale - s.output < 1e-3F,
            "runtimes disagree on align_corners where the extent {} times the scale {} is not whole\n"
            "  export the model with an output size in place of the scale",
            s.input, s.scale);
  }
  return {resize(node.graph, x, find_sources(stretches, mode), resize_options(node, crops))};
}

Values grid_sample_node(Node& node) {
  const std::string_view mode = node.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const std::string_view padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const Outside outside = padding == "zeros"    ? Outside::zeros
                          : padding == "border" ? Outside::border
                                                : Outside::reflection;
  return {grid_sample(node.graph, node.input(0), node.input(1), interpolation_named(mode), outside,
                      node.flag("align_corners"))};
}

Values affine_grid_node(Node& node) {
  const Shape size = node.constant_integers(1);
  require(size.size() > 2, "the size must have a batch, a channel and spatial extents");
  return {affine_grid(node.graph, node.input(0), part(size, 2, std::ssize(size)), node.flag("align_corners"))};
}

}  // namespace

Operators sampling_operators() {
  return {
      {"Resize", resize_node,
       "constant scales, sizes and roi; integers only by nearest; align_corners only to whole extents"},
      {"Upsample", upsample, "constant scales"},
      {"GridSample", grid_sample_node},
      {"AffineGrid", affine_grid_node, "constant size"},
  };
}

}  // namespace nt::onnx
