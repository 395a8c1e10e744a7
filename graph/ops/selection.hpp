// Operators that rank elements, or choose among them by their values.
#pragma once

#include <optional>

#include "graph/ops/operands.hpp"

namespace nt::ops {

struct Ranking {
  Tensor values;
  Tensor positions;
};

/// The k largest or smallest elements, best first. The earlier of two equal ones wins, and NaN is the largest.
Ranking top_k(Graph& graph, const Tensor& x, int64_t axis, const Extent& k, bool largest);

/// The row-major positions of the elements that are not zero.
Tensor nonzero_positions(Graph& graph, const Tensor& x);
/// Their coordinates, as (axis, element).
Tensor nonzero_coordinates(Graph& graph, const Tensor& x);

struct Groups {
  Tensor values;  ///< Each different slice once.
  Tensor firsts;  ///< Where each of those first occurs.
  Tensor groups;  ///< For each slice of the input, its place among the values.
  Tensor sizes;   ///< How often each value occurs.
};

/// The different slices along an axis, in rising order or in order of appearance.
Groups unique(Graph& graph, const Tensor& x, int64_t axis, bool sorted);

/// Each is one element.
struct Suppression {
  Tensor most;                        ///< Boxes for each class.
  Tensor overlap;                     ///< The intersection over union above which the better box suppresses the other.
  std::optional<Tensor> least_score;  ///< A box must score more.
  bool centred = false;               ///< A box is its centre and its size, and not two opposite corners.
};

/// Non-maximum suppression of boxes (batch, box, 4) by scores (batch, class, box). Each row of the result is the batch,
/// the class and the number of a box that stays.
Tensor suppress(Graph& graph, const Tensor& boxes, const Tensor& scores, const Suppression& how);

}  // namespace nt::ops
