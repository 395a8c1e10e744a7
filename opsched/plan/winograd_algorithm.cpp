#include "opsched/plan/winograd_algorithm.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace nt {
namespace {

/// With fewer channels the transforms cost more than the products save.
constexpr int64_t fewest_channels = 8;
/// Groups share their transforms' vectors, and without Winograd's algorithm they would be slower than a dense layer.
constexpr int64_t fewest_group_channels = 4;
/// Of all phases together. A tile's transform is straight code, which grows with the square of this.
constexpr int64_t most_strided_points = 9;

int64_t taps_of(const SlidingWindow& window) { return window.taps.extent; }

/// The fewest equal runs of the columns within which all read the same data.
int64_t count_groups(const Convolution& conv) {
  for (int64_t groups = 1; groups < conv.column.extent; ++groups) {
    if (conv.column.extent % groups != 0) continue;
    const Var within = fresh_var(conv.column.extent / groups);
    const Index column = Index(fresh_var(groups)) * within.extent + within;
    if (!uses(substitute(conv.data, {{conv.column, column}}), within)) return groups;
  }
  return conv.column.extent;
}

/// Whether the points past the last output's window, which an edge tile loads too, are all padding of zeros. Otherwise
/// they may hold anything: data that was sliced away, or the next image.
bool overshoots_into_zeros(const Convolution& conv, const SlidingWindow& window, int size) {
  if (window.axis.varies()) return false;
  const int64_t beyond = window.points(round_up(window.axis.extent, size)) - window.points(window.axis.extent);
  if (beyond == 0) return true;
  return conv.data->args[0]->real == 0 &&
         is_padding_at_end(conv, window, Index(fresh_var(beyond)) + window.taps.extent);
}

}  // namespace

bool is_padding_at_end(const Convolution& conv, const SlidingWindow& window, const Index& tap) {
  const Bindings at_end{{window.axis, window.axis.count() - 1}, {window.taps, tap}};
  for (size_t d = 0; d < conv.data->indices.size(); ++d) {
    const Index index = substitute(conv.data->indices[d], at_end);
    const Extent& extent = conv.data->tensor.shape[d];
    if (window.axis.varies() && conv.data->indices[d].uses(window.taps)) {
      if (!surely_at_most(index.highest() + 1, extent)) return true;
    } else if (index.range().max < 0 || index.range().min >= extent.most()) {
      return true;
    }
  }
  return false;
}

std::optional<Convolution> match_convolution(const Task& task, int64_t largest_stride) {
  const Stage& stage = task.stages[0];
  std::optional<Contraction> sum = task.stages.size() == 1 ? find_contraction(stage.axes, stage.body) : std::nullopt;
  if (!sum || !sum->is_product() || sum->reduction.type() != DType::f32 || has_lookup(stage.body) || task.placement)
    return {};
  // Weights may be stored in half precision.
  if (const Expr factor = sum->operands[1]; factor->op == Op::cast && is_half(factor->args[0].type())) {
    sum->operands[1] = factor->args[0];
    if (sum->operands[1]->op != Op::load || !task.inputs[sum->operands[1]->tensor.id].constant) return {};
  }
  if (std::ranges::any_of(sum->operands, [](const Expr& factor) { return factor->op != Op::load; })) return {};
  if (task.inputs[sum->operands[0]->tensor.id].constant) sum->swap_operands();
  const PlainPlan plain = plain_plan(task);
  const std::vector<Var> columns = used_vars(sum->operands[1], stage.axes);
  if (!can_pack(plain, plain.stages[0], sum->operands[1]) || columns.size() != 1 || sum->depth.size() != 1) return {};

  const std::vector<SlidingWindow>& windows = sum->windows;
  if (windows.empty() || windows.size() > 2 || (windows.size() == 2 && windows[0].axis == windows[1].axis)) return {};
  if (std::ranges::max(windows, {}, &SlidingWindow::stride).stride > largest_stride) return {};
  Convolution conv{stage, sum->reduction, sum->operands[0], sum->operands[1], windows, sum->depth[0], columns[0]};
  conv.groups = count_groups(conv);
  const int64_t fewest = conv.groups > 1 ? fewest_group_channels : fewest_channels;
  if (std::min(conv.channel.extent, conv.group_columns()) < fewest || has_fragile_sum(task)) return {};
  return conv;
}

int64_t most_taps(const Convolution& conv) { return taps_of(std::ranges::max(conv.windows, {}, taps_of)); }

std::vector<int> winograd_sizes(const Convolution& conv) {
  const int64_t fewest_taps = taps_of(std::ranges::min(conv.windows, {}, taps_of));
  std::vector<int> sizes;
  for (int size = fewest_taps == 2 ? 3 : 2;; ++size) {
    const auto fits = [&](const SlidingWindow& window) {
      return window.points(int64_t{size}) <= (window.stride == 1 ? most_winograd_points : most_strided_points);
    };
    if (!std::ranges::all_of(conv.windows, fits)) return sizes;
    sizes.push_back(size);
  }
}

WinogradAlgorithm::WinogradAlgorithm(const Convolution& conv, int size, const std::vector<Operand>& operands)
    : conv_(conv), size_(size) {
  for (const SlidingWindow& window : conv.windows) {
    transforms_.push_back(
        winograd_transforms(size, static_cast<int>(window.taps.extent), static_cast<int>(window.stride)));
    points_.push_back(window.points(int64_t{size}));
  }
  for (const Var& axis : conv.stage.axes) {
    const bool slides = std::ranges::count(conv.windows, axis, &SlidingWindow::axis) > 0;
    grid_.push_back(axis == conv.column ? Extent(1) : slides ? ceil_div(axis.count(), size) : axis.count());
  }
  const auto first_id = static_cast<int>(operands.size());
  make_levels(first_id, operands[first_id - 1].tensor);
  input = plain_stage(make_stage(first_id + 1, shape_with({conv.groups * conv.channel.extent}),
                                 [&](const Indices& at) { return forward(at); }),
                      "transformed");
  product = {first_id + 2, DType::f32,
             shape_with(conv.groups > 1 ? Shape{conv.groups, conv.group_columns()} : Shape{conv.column.extent})};
  make_output(first_id + 3, operands[first_id - 2].tensor);
}

PlainStage WinogradAlgorithm::multiply(Operand& operand, int64_t width, int64_t bundled) const {
  operand.packing = transform_weights(width, bundled);
  operand.tensor = {operand.tensor.id, DType::f32, operand.packing->output().shape};
  const auto element = [&](const Indices& at) {
    const auto tile = at.begin() + std::ssize(points_);
    const Index panel = at.back() / width;
    const Index member = conv_.groups > 1 ? tile[1] : panel;
    const Var channel = fresh_var(conv_.channel.extent);
    Indices data(at.begin(), tile + 1);
    data.push_back(conv_.groups > 1 ? member * channel.extent + channel : Index(channel));
    Indices weights{member / bundled};
    weights.insert(weights.end(), at.begin(), tile);
    if (bundled > 1) weights.push_back(member % bundled);
    if (conv_.groups > 1) weights.push_back(panel);
    weights.insert(weights.end(), {channel, at.back() % width});
    return reduce(Reducer::sum, {channel}, load(input.tensor, data) * load(operand.tensor, weights));
  };
  return plain_stage(make_stage(product.id, product.shape, element), "product");
}

Shape WinogradAlgorithm::shape_with(const Shape& channels) const {
  Shape shape = points_;
  shape.push_back(tiles());
  shape.insert(shape.end(), channels.begin(), channels.end());
  return shape;
}

/// The convolution's axes at a place in a tile.
Bindings WinogradAlgorithm::locate(const Index& tile, const Indices& place) const {
  Indices values = unflatten(tile, grid_);
  for (size_t w = 0; w < conv_.windows.size(); ++w) {
    Index& value = values[std::ranges::find(conv_.stage.axes, conv_.windows[w].axis) - conv_.stage.axes.begin()];
    value = value * size_ + place[w];
  }
  return bind_vars(conv_.stage.axes, values);
}

/// Applies one matrix along each window; `place` holds the positions already chosen.
Expr WinogradAlgorithm::transform_all(Matrix WinogradTransforms::* matrix, const Indices& rows, const Leaf& leaf,
                                      Indices place) const {
  const size_t w = place.size();
  if (w == points_.size()) return leaf(place);
  std::vector<Expr> values;
  place.emplace_back();
  for (int64_t i = 0; i < points_[w]; ++i) {
    place.back() = i;
    values.push_back(transform_all(matrix, rows, leaf, place));
  }
  return transform(transforms_[w].*matrix, values, rows[w]);
}

/// One value of a tile's input. `channel` counts through all the groups.
Expr WinogradAlgorithm::data_at(const Index& tile, const Indices& place, const Index& channel) const {
  Bindings bindings = locate(tile, Indices(place.size(), 0));
  for (size_t w = 0; w < place.size(); ++w) bindings.emplace_back(conv_.windows[w].taps, place[w]);
  bindings.emplace_back(conv_.channel, channel % conv_.channel.extent);
  std::ranges::find(bindings, conv_.column, &Bindings::value_type::first)->second =
      channel / conv_.channel.extent * conv_.group_columns();
  Expr value = substitute(conv_.data, bindings);
  for (size_t w = 0; w < place.size(); ++w) {
    const SlidingWindow& window = conv_.windows[w];
    if (overshoots_into_zeros(conv_, window, size_)) continue;
    const Index point = substitute(Index(window.axis), bindings) * window.stride + place[w];
    value = select(in_range(point, window.points(window.axis.count())), value, constant_like(value, 0));
  }
  return value;
}

Expr WinogradAlgorithm::forward(const Indices& at) const {
  const Index& tile = at[at.size() - 2];
  return transform_all(&WinogradTransforms::input, at, [&](const Indices& place) {
    const Expr value = data_at(tile, place, at.back());
    return place == Indices(place.size(), 0) ? select(is_tame(tile), value, constant_like(value, NAN)) : value;
  });
}

void WinogradAlgorithm::make_output(int id, const Tensor& plain_weights) {
  Shape shape(points_.size(), size_);
  shape.insert(shape.end(), {tiles(), conv_.column.extent});
  const std::vector<Var> axes = fresh_vars(shape);
  const Indices at = to_indices(axes);
  const auto product_at = [&](Indices place) {
    place.push_back(at[at.size() - 2]);
    if (conv_.groups > 1) place.push_back(at.back() / conv_.group_columns());
    place.push_back(at.back() % conv_.group_columns());
    return load(product, place);
  };
  const Expr sum = transform_all(&WinogradTransforms::output, at, product_at);
  Bindings bindings = locate(at[at.size() - 2], at);
  std::ranges::find(bindings, conv_.column, &Bindings::value_type::first)->second = at.back();
  const Expr body = substitute(replace(conv_.stage.body, conv_.reduction, sum), bindings);
  output = plain_stage({{id, conv_.stage.tensor.type, conv_.stage.tensor.shape}, axes, body}, "out");
  output.store = substitute(to_indices(conv_.stage.axes), bindings);
  const Expr first = product_at(Indices(points_.size(), 0));
  const Expr weight = load(plain_weights, conv_.weights->indices, conv_.weights->args[0]);
  output.detour = {apply(Op::ne, {first, first}),
                   substitute(replace(conv_.stage.body, conv_.weights, weight), bindings)};
}

/// One window at a time, which is less arithmetic than both at once. The last pass writes the panels.
Task WinogradAlgorithm::transform_weights(int64_t width, int64_t bundled) const {
  const Tensor source{0, conv_.weights.type(), conv_.weights->tensor.shape};
  Task task{"transform weights", {{source, true}}, {}};
  std::vector<Var> axes;
  for (const SlidingWindow& window : conv_.windows) axes.push_back(window.taps);
  axes.insert(axes.end(), {conv_.channel, conv_.column});
  Expr value = cast(DType::f32, load(source, conv_.weights->indices, conv_.weights->args[0]));
  for (size_t w = 0; w < points_.size(); ++w) {
    const int id = static_cast<int>(task.stages.size()) + 1;
    task.stages.push_back(make_stage(id, {points_[w], axes[w].extent}, [&](const Indices& at) {
      return matrix_entry(transforms_[w].filter, at[0], at[1]);
    }));
    const Var taps = std::exchange(axes[w], fresh_var(points_[w]));
    value = reduce(Reducer::sum, {taps}, load(task.stages.back().tensor, {axes[w], taps}) * value);
    if (w + 1 == points_.size()) {
      const Var panel = fresh_var(conv_.groups > 1 ? ceil_div(conv_.group_columns(), width) : 1);
      const int64_t member_columns = conv_.groups > 1 ? conv_.group_columns() : width;
      const Var bundle = fresh_var(ceil_div(conv_.column.extent, member_columns * bundled)),
                member = fresh_var(bundled);
      axes.back() = fresh_var(width);
      const Index first = (Index(bundle) * bundled + member) * member_columns + Index(panel) * width;
      value = substitute(value, {{conv_.column, first + axes.back()}});
      if (bundled > 1) axes.insert(axes.end() - 2, member);
      if (conv_.groups > 1) axes.insert(axes.end() - 2, panel);
      axes.insert(axes.begin(), bundle);
    }
    task.stages.push_back({{id + 1, DType::f32, extents_of(axes)}, axes, value});
    value = load(task.stages.back().tensor, to_indices(axes));
  }
  return task;
}

}  // namespace nt
