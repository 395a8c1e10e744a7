// Finds the varying extents in expressions, and puts others in their place.
#pragma once

#include <functional>

#include "graph/expr/stage.hpp"

namespace nt {

/// Whether the expression has a size variable, or an axis or a tensor whose extent varies.
bool depends_on_sizes(const Expr& expr);

/// Replaces each dimension, wherever it occurs, by an extent. Variables keep their ids.
class Resizer {
 public:
  explicit Resizer(std::function<Extent(const Dimension&)> value) : value_(std::move(value)) {}
  /// Makes every size fixed, at its typical value.
  static Resizer typical();

  Extent operator()(const Extent& extent) const;
  Shape operator()(Shape shape) const;
  Tensor operator()(Tensor tensor) const;
  Var operator()(const Var& var) const;
  std::vector<Var> operator()(std::vector<Var> vars) const;
  Indices operator()(Indices indices) const;
  Expr operator()(const Expr& expr) const;
  Stage operator()(const Stage& stage) const;

 private:
  /// Lookups are left as they are.
  Index outside_lookups(const Index& index) const;

  std::function<Extent(const Dimension&)> value_;  ///< Null for the typical values.
};

}  // namespace nt
