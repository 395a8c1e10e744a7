// Resizing and grid sampling.
#include <algorithm>
#include <cmath>

#include "frontend/onnx/operators.hpp"
#include "graph/ops/grid_sample.hpp"
#include "graph/ops/regions.hpp"
#include "graph/ops/scalar.hpp"

namespace nt::onnx {
namespace {

using namespace ops;

Expr real_of(double value) { return real_constant(DType::f64, value); }
Expr real_of(const Extent& size) { return cast(DType::f64, index_value(size)); }

/// How one axis is resized. The scale is kept as the fraction over / under, so that a coordinate takes one division
/// and comes out exact where it lies on a pixel or midway between two.
struct Stretch {
  int axis = 0;
  Extent input;
  Extent output;
  Expr over = real_of(1.0);
  Expr under = real_of(1.0);
  bool by_scale = false;  ///< The model gives the scale as a float32, and not the output's size.
  double crop_start = 0;
  double crop_end = 1;

  /// Nothing if it varies.
  std::optional<double> scale() const {
    const Expr ratio = over / under;
    return ratio->op == Op::constant ? std::optional(ratio->real) : std::nullopt;
  }
};

/// A float32 such as 0.6 only comes near the number that was meant, and rounding what is computed from it to float32
/// restores a tie, as in ONNX Runtime. Beyond this size that would make ties where there are none.
constexpr double largest_rounded_coordinate = 0x1p20;

Expr as_meant(const Expr& coordinate) {
  return select(below(unary(Op::abs, coordinate), largest_rounded_coordinate),
                cast(DType::f64, cast(DType::f32, coordinate)), coordinate);
}

Interpolation interpolation_named(std::string_view name) {
  return name == "nearest"          ? Interpolation::nearest
         : name.ends_with("linear") ? Interpolation::linear
                                    : Interpolation::cubic;
}

Expr source_of(const Expr& x, const Stretch& s, std::string_view mode) {
  const Expr input = real_of(s.input), output = real_of(s.output);
  const Expr is_long = less(index_value(1), index_value(s.output));
  const auto unscaled = [&](const Expr& length) {
    return s.by_scale ? as_meant(length / s.over) : length * s.under / s.over;
  };
  if (mode == "asymmetric") return unscaled(x);
  if (mode == "tf_half_pixel_for_nn") return select(equal(s.over, s.under), x, unscaled(x + 0.5));
  if (mode == "align_corners") return select(is_long, x * (input - 1) / (output - 1), real_of(0.0));
  if (mode == "tf_crop_and_resize") {
    return as_meant(select(is_long, ((output - 1 - x) * s.crop_start + x * s.crop_end) * (input - 1) / (output - 1),
                           (input - 1) * (0.5 * (s.crop_start + s.crop_end))));
  }
  if (mode == "half_pixel_symmetric") return input / 2 + unscaled(x + 0.5 - output / 2) - 0.5;
  const Expr centre = unscaled(x + 0.5) - 0.5;
  return mode == "pytorch_half_pixel" ? select(is_long, centre, real_of(0.0)) : centre;
}

int64_t whole_extent(double extent) {
  require(extent <= max_elements, "the resized extent {} is too large", extent);
  return static_cast<int64_t>(extent);
}

/// Exporters work this out in float32, wherever that holds every whole number.
int64_t scaled_size(int64_t size, double scale) {
  const double exact = static_cast<double>(size) * scale;
  return whole_extent(exact < 0x1p24 ? static_cast<float>(exact) : exact);
}

/// One that varies is multiplied by a fraction that gives the same at each of its values.
Extent scaled_extent(const Extent& extent, double scale) {
  constexpr int64_t largest_denominator = 1024;
  const int64_t largest = scaled_size(extent.most(), scale);
  if (!extent.varies()) return largest;
  if (scale == std::floor(scale) && largest < 1 << 24) return extent * whole_extent(scale);
  require_table({std::max(extent.most(), largest)}, "the resized axis");
  for (int64_t under = 1; under <= largest_denominator; ++under) {
    const int64_t over = whole_extent(std::round(scale * static_cast<double>(under)));
    int64_t size = extent.least();
    while (size <= extent.most() && scaled_size(size, scale) == size * over / under) ++size;
    if (size > extent.most()) return extent * over / under;
  }
  throw InputError(
      fmt::format("the scale {} is no simple fraction, so it needs a fixed size, but the size {} varies\n"
                  "  give it one value with --dim or --shape",
                  scale, extent));
}

std::vector<Stretch> stretch_by(const Tensor& x, const Axes& axes, const std::vector<double>& scales) {
  require(scales.size() == axes.size(), "there are {} scales for {} axes", scales.size(), axes.size());
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    require(scales[i] > 0, "the scale {} is not positive", scales[i]);
    const Extent input = x.shape[axes[i]];
    stretches.push_back({static_cast<int>(axes[i]), input, scales[i] == 1 ? input : scaled_extent(input, scales[i]),
                         real_of(scales[i]), real_of(1.0), true});
  }
  return stretches;
}

std::vector<Stretch> stretch_to(const Tensor& x, const Axes& axes, const Shape& sizes, std::string_view policy) {
  require(sizes.size() == axes.size(), "there are {} sizes for {} axes", sizes.size(), axes.size());
  capacity_of(sizes);
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Extent input = x.shape[axes[i]];
    Stretch& s = stretches.emplace_back(Stretch{static_cast<int>(axes[i]), input, sizes[i]});
    if (input == s.output) continue;
    // A scale that is the same in every run is written without sizes.
    const std::optional<Extent> times = input.varies() ? exact_quotient(s.output, input) : std::nullopt;
    s.over = real_of(times.value_or(s.output));
    s.under = real_of(times ? Extent(1) : input);
  }
  if (policy == "stretch" || stretches.empty()) return stretches;
  for (const Stretch& s : stretches) {
    require(!s.input.varies() && !s.output.varies(),
            "keeping the aspect ratio needs fixed sizes, but {} is resized to {}\n  give those sizes one value with "
            "--dim or --shape",
            s.input, s.output);
  }
  const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::scale);
  const Stretch& leader = policy == "not_larger" ? least : most;
  for (Stretch& s : stretches) {
    s.over = leader.over;
    s.under = leader.under;
    s.output = whole_extent(std::round((real_of(s.input) * s.over / s.under)->real));
  }
  return stretches;
}

std::vector<ResizeAxis> find_sources(const std::vector<Stretch>& stretches, std::string_view mode) {
  std::vector<ResizeAxis> axes;
  for (const Stretch& s : stretches) {
    if (s.over == s.under && s.crop_start == 0 && s.crop_end == 1) continue;
    axes.push_back({s.axis, s.output, [s, mode](const Expr& x) { return source_of(x, s, mode); }, s.scale()});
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
    along.source = [exact = along.source](const Expr& position) { return unary(Op::ceil, exact(position)); };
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
      given(2) ? stretch_by(x, axes, node.constant(2).reals()) : stretch_to(x, axes, node.sizes(3), policy);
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

Values roi_align_node(Node& node) {
  const RegionPooling how{{node.integer("output_height", 1), node.integer("output_width", 1)},
                          node.integer("sampling_ratio", 0),
                          node.real("spatial_scale", 1),
                          node.opset >= 16 && node.choice("coordinate_transformation_mode",
                                                          {"half_pixel", "output_half_pixel"}) == "half_pixel",
                          node.choice("mode", {"avg", "max"}) == "max"};
  return {align_regions(node.graph, node.input(0), node.input(1), node.input(2), how)};
}

Values affine_grid_node(Node& node) {
  const Shape size = node.sizes(1);
  require(size.size() > 2, "the size must have a batch, a channel and spatial extents");
  return {affine_grid(node.graph, node.input(0), part(size, 2, std::ssize(size)), node.flag("align_corners"))};
}

}  // namespace

Operators sampling_operators() {
  return {
      {"Resize", resize_node, "constant scales, sizes and roi; integers only by nearest"},
      {"Upsample", upsample, "constant scales"},
      {"GridSample", grid_sample_node},
      {"RoiAlign", roi_align_node},
      {"AffineGrid", affine_grid_node, "constant size"},
  };
}

}  // namespace nt::onnx
