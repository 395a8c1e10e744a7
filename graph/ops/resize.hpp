// Resampling on a regular grid, one axis at a time.
#pragma once

#include "graph/ops/operands.hpp"

namespace nt::ops {

enum class Interpolation : uint8_t { nearest, linear, cubic };
enum class Rounding : uint8_t { half_down, half_up, floor, ceil };

struct ResizeAxis {
  int axis = 0;
  Extent extent;                            ///< Of the output.
  std::function<Expr(const Expr&)> source;  ///< An output position's coordinate in the input. Both are float64.
  std::optional<double> scale = 1;          ///< Output positions for each input position; nothing if that varies.
};

struct ResizeOptions {
  Interpolation interpolation = Interpolation::nearest;
  Rounding rounding = Rounding::half_down;  ///< For nearest.
  double cubic_sharpness = -0.75;
  bool antialias = false;               ///< Widen the filter when shrinking.
  bool exclude_outside = false;         ///< Drop taps outside the input, which otherwise repeat its edge.
  std::optional<double> extrapolation;  ///< The value at coordinates outside the input.
};

Tensor resize(Graph& graph, const Tensor& x, const std::vector<ResizeAxis>& axes, const ResizeOptions& options);

/// The weight of Keys' cubic filter for a tap at this distance, which is not negative.
Expr cubic_weight(const Expr& distance, double sharpness);

}  // namespace nt::ops
