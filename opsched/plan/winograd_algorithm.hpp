// A convolution as Winograd's three stages and a guard against outliers, for any target to tile.
#pragma once

#include "graph/expr/contraction.hpp"
#include "opsched/plan/plan.hpp"
#include "opsched/plan/winograd_transforms.hpp"

namespace nt {

struct Convolution {
  Stage stage;
  Expr reduction;
  Expr data;
  Expr weights;
  std::vector<SlidingWindow> windows;
  Var channel;
  Var column;
  int64_t groups = 1;  ///< Each has `channel.extent` channels of its own, and an equal run of the columns.

  int64_t group_columns() const { return column.extent / groups; }
};

/// Nothing if Winograd's algorithm cannot compute the task, or may not because its sum is fragile.
std::optional<Convolution> match_convolution(const Task& task, int64_t largest_stride);
int64_t most_taps(const Convolution& conv);
/// The sizes of output tile that save arithmetic and keep enough precision.
std::vector<int> winograd_sizes(const Convolution& conv);

/// Whether the window's last output finds padding at this tap: surely, or in some runs if its axis varies.
bool is_padding_at_end(const Convolution& conv, const SlidingWindow& window, const Index& tap);
/// The task's inputs, and then what the guard needs: the weights as they are, and each channel's largest weight.
std::vector<Operand> winograd_operands(const Task& task, const Convolution& conv);

/// The stages for one size of output tile. Tensors are indexed by the position in a tile, the tile, and a channel.
/// Where there are groups, the product has the group and the column within it in place of the channel.
class WinogradAlgorithm {
 public:
  WinogradAlgorithm(const Convolution& conv, int size, const std::vector<Operand>& operands);

  Extent tiles() const { return size_of(grid_); }
  /// Gives the stage that multiplies by the weights, and makes `operand` the transformed weights in panels of `width`.
  /// A bundle of `bundled` panels (or groups, if there are any) is stored together, ordered by the point of the tile.
  PlainStage multiply(Operand& operand, int64_t width, int64_t bundled = 1) const;

  PlainStage levels;  ///< The guard, indexed by a row and the tile. winograd_outliers.cpp explains it.
  PlainStage input;
  Tensor product;
  PlainStage output;

 private:
  using Leaf = std::function<Expr(const Indices&)>;

  Shape shape_with(const Shape& channels) const;
  Bindings locate(const Index& tile, const Indices& place) const;
  Expr transform_all(Matrix WinogradTransforms::* matrix, const Indices& rows, const Leaf& leaf,
                     Indices place = {}) const;
  Expr data_at(const Index& tile, const Indices& place, const Index& channel) const;
  void make_levels(int id, const Tensor& gains);
  Expr is_tame(const Index& tile) const;
  Expr forward(const Indices& at) const;
  void make_output(int id, const Tensor& plain_weights);
  Task transform_weights(int64_t width, int64_t bundled) const;

  Convolution conv_;
  int size_;
  std::vector<WinogradTransforms> transforms_;
  Shape points_;  ///< Of a transformed tile, for each window.
  Shape grid_;    ///< Tiles along each of the convolution's axes.
};

}  // namespace nt
