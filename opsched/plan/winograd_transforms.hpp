// The transforms of Winograd's minimal filtering, generated from interpolation points by the Toom-Cook construction.
#pragma once

#include <vector>

#include "graph/expr/expr.hpp"

namespace nt {

using Matrix = std::vector<std::vector<double>>;

/// Beyond this many points in a phase, the transforms lose too much of float32's precision.
constexpr int most_winograd_points = 8;

/// F(m, r): m outputs of an r-tap filter g over data d are output × ((filter × g) ⊙ (input × d)).
struct WinogradTransforms {
  Matrix input;
  Matrix filter;
  Matrix output;
};

/// With a stride, the taps of each phase filter their own phase of the data, and the results are added up.
WinogradTransforms winograd_transforms(int outputs, int taps, int stride);

/// Case number `selector`. Once that is unrolled, the choice costs nothing.
Expr choose(const Index& selector, const std::vector<Expr>& cases);
/// Row `row` of matrix × values. Once `row` is unrolled, the rows share the sums that symmetric points have in common.
Expr transform(const Matrix& matrix, const std::vector<Expr>& values, const Index& row);
/// The matrix's entry as a float32.
Expr matrix_entry(const Matrix& matrix, const Index& row, const Index& column);

}  // namespace nt
