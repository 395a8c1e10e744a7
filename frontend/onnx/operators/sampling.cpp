// Resizing and grid sampling.
#include <algorithm>
#include <cmath>

#include "frontend/onnx/operators.hpp"
#include "graph/ops/grid_sample.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

/// How one axis is resized. The scale is kept as the fraction over / under, so that a coordinate takes one division
/// and comes out exact where it lies on a pixel or midway between two.
struct Stretch {
  int axis = 0;
  double input = 0;
  double output = 0;
  double over = 1;
  double under = 1;
  bool by_scale = false;  ///< The model gives the scale as a float32, and not the output's size.
  double crop_start = 0;
  double crop_end = 1;

  double scale() const { return over / under; }
};

/// A float32 such as 0.6 only comes near the number that was meant, and rounding what is computed from it to float32
/// restores a tie, as in ONNX Runtime. Beyond this size that would make ties where there are none.
constexpr double largest_rounded_coordinate = 0x1p20;

double as_meant(double coordinate) {
  return std::abs(coordinate) < largest_rounded_coordinate ? static_cast<float>(coordinate) : coordinate;
}

Interpolation interpolation_named(std::string_view name) {
  return name == "nearest"          ? Interpolation::nearest
         : name.ends_with("linear") ? Interpolation::linear
                                    : Interpolation::cubic;
}

double source_of(double x, const Stretch& s, std::string_view mode) {
  const auto unscaled = [&](double length) {
    return s.by_scale ? as_meant(length / s.over) : length * s.under / s.over;
  };
  if (mode == "asymmetric") return unscaled(x);
  if (mode == "tf_half_pixel_for_nn") return unscaled(x + 0.5);
  if (mode == "align_corners") return s.output > 1 ? x * (s.input - 1) / (s.output - 1) : 0;
  if (mode == "tf_crop_and_resize") {
    if (s.output <= 1) return as_meant(0.5 * (s.crop_start + s.crop_end) * (s.input - 1));
    return as_meant((s.crop_start * (s.output - 1 - x) + s.crop_end * x) * (s.input - 1) / (s.output - 1));
  }
  if (mode == "pytorch_half_pixel" && s.output <= 1) return 0;
  if (mode == "half_pixel_symmetric") return s.input / 2 + unscaled(x + 0.5 - s.output / 2) - 0.5;
  return unscaled(x + 0.5) - 0.5;
}

std::vector<Stretch> stretch_by(const Tensor& x, const Axes& axes, const std::vector<double>& scales) {
  require(scales.size() == axes.size(), "there are {} scales for {} axes", scales.size(), axes.size());
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    require(scales[i] > 0, "the scale {} is not positive", scales[i]);
    const auto input = static_cast<double>(x.shape[axes[i]]);
    // Exporters work out the extent in float32, wherever that holds every whole number.
    const double output = input * scales[i] < 0x1p24 ? static_cast<float>(input * scales[i]) : input * scales[i];
    stretches.push_back({static_cast<int>(axes[i]), input, std::floor(output), scales[i], 1, true});
  }
  return stretches;
}

std::vector<Stretch> stretch_to(const Tensor& x, const Axes& axes, const Shape& sizes, std::string_view policy) {
  require(sizes.size() == axes.size(), "there are {} sizes for {} axes", sizes.size(), axes.size());
  element_count(sizes);
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto input = static_cast<double>(x.shape[axes[i]]), output = static_cast<double>(sizes[i]);
    const bool is_kept = input == output;
    stretches.push_back({static_cast<int>(axes[i]), input, output, is_kept ? 1 : output, is_kept ? 1 : input});
  }
  if (policy == "stretch" || stretches.empty()) return stretches;
  const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::scale);
  const Stretch& leader = policy == "not_larger" ? least : most;
  for (Stretch& s : stretches) {
    s.over = leader.over;
    s.under = leader.under;
    s.output = std::round(s.input * s.over / s.under);
  }
  return stretches;
}

std::vector<ResizeAxis> find_sources(const std::vector<Stretch>& stretches, std::string_view mode) {
  std::vector<ResizeAxis> axes;
  for (const Stretch& s : stretches) {
    if (s.over == s.under && s.crop_start == 0 && s.crop_end == 1) continue;
    require(s.output <= max_elements, "the resized extent {} is too large", s.output);
    const auto source = [s, mode](int64_t x) { return source_of(static_cast<double>(x), s, mode); };
    axes.push_back({s.axis, static_cast<int64_t>(s.output), source, s.scale()});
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
    along.source = [exact = along.source](int64_t position) { return std::ceil(exact(position)); };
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
  const auto given = [&](int position) { return node.has_input(position) && !is_empty(node.input(position).shape); };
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
      stretches[i].crop_start = region[i];
      stretches[i].crop_end = region[axes.size() + i];
    }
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
      {"Resize", resize_node, "constant scales, sizes and roi; integers only by nearest"},
      {"Upsample", upsample, "constant scales"},
      {"GridSample", grid_sample_node},
      {"AffineGrid", affine_grid_node, "constant size"},
  };
}

}  // namespace nt::onnx
