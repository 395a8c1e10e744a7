// Operators that read an image between its pixels, at places that another tensor gives.
#pragma once

#include <optional>

#include "graph/ops/window.hpp"

namespace nt::ops {

struct RegionPooling {
  Shape cells;             ///< The rows and columns that each region is divided into.
  int64_t samples = 0;     ///< Along each side of a cell. With 0, there is about one for each pixel.
  double scale = 1;        ///< From the regions' coordinates to pixels.
  bool half_pixel = true;  ///< Coordinates count from a pixel's corner, and not from its centre.
  bool takes_maximum = false;
};

/// Pools regions (x1, y1, x2, y2), each of the image that `images` names, into (region, channel, row, column).
Tensor align_regions(Graph& graph, const Tensor& x, const Tensor& regions, const Tensor& images,
                     const RegionPooling& how);

struct Deformation {
  Tensor offsets;              ///< (batch, group × tap × axis, positions...).
  std::optional<Tensor> mask;  ///< (batch, group × tap, positions...).
  int64_t groups = 1;          ///< Each moves a run of the input's channels.
};

/// A convolution whose taps are moved, and weighted, for each position.
Tensor deformed_conv(Graph& graph, const Tensor& x, const Tensor& weights, const Window& window, int64_t groups,
                     const Deformation& how);

}  // namespace nt::ops
