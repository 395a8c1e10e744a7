#include "graph/ops/movement.hpp"

#include <algorithm>

namespace nt::ops {
namespace {

/// More parts than this are joined in rounds, which bounds the size and depth of one stage's body.
constexpr int64_t widest_concat = 32;

/// The position within the axis whose value a position outside it repeats.
Expr padded_source(const Index& position, const Extent& extent, PadMode mode) {
  const auto least = [](const Index& a, const Index& b) { return apply(Op::min, {index_value(a), index_value(b)}); };
  if (mode == PadMode::wrap) return index_value(position % extent);
  if (mode == PadMode::edge) return apply(Op::max, {least(position, extent - 1), index_value(0)});
  if (mode == PadMode::symmetric) return least(position % (2 * extent), (-1 - position) % (2 * extent));
  const Extent period = larger(2 * extent - 2, 1);
  return least(position % period, -position % period);
}

/// Where an element of a tensor lies when that is seen under another shape. Runs of axes that have the same size in
/// both are taken one by one, which keeps a varying extent out of the other axes' indices.
Indices reshaped_indices(const Indices& at, const Shape& from, const Shape& to) {
  const auto rank = [](const Shape& shape) { return std::ssize(shape); };
  for (int64_t a = 1; a < rank(from) && varies(from); ++a) {
    for (int64_t b = 1; b < rank(to); ++b) {
      if (size_of(part(from, 0, a)) != size_of(part(to, 0, b))) continue;
      return joined(reshaped_indices(part(at, 0, a), part(from, 0, a), part(to, 0, b)),
                    reshaped_indices(part(at, a, rank(from)), part(from, a, rank(from)), part(to, b, rank(to))));
    }
  }
  return unflatten(ordinal(at, from), to);
}

/// a / b, where that is one number whenever all divisions in the formulas leave no remainder, as for an image that is
/// put together from its windows again. The caller has each run check it.
Extent quotient_at_round_sizes(const Extent& a, const Extent& b) {
  constexpr int64_t round_size = int64_t{32} * 3 * 5 * 7;
  const auto at = [&](int64_t size) {
    const auto value = [&](const Dimension&) { return Extent(size); };
    return exact_quotient(a.with(value), b.with(value));
  };
  const std::optional<Extent> first = at(round_size);
  return first && first == at(2 * round_size) ? *first : a / b;
}

/// The start and the length of start:end on an axis that varies. The length names the extent once where it can, as
/// its formula would otherwise double with each slice of a slice.
std::pair<Extent, Extent> run_between(const Extent& extent, int64_t start, int64_t end) {
  start = std::clamp(start, -extent.most(), extent.most());
  end = std::clamp(end, -extent.most(), extent.most());
  if (start >= 0) return {start, larger((end < 0 ? extent + end : smaller(extent, end)) - start, 0)};
  const Extent tail = smaller(extent, -start), first = extent - tail;
  return {first, larger(end < 0 ? tail + end : tail - larger(extent - end, 0), 0)};
}

}  // namespace

Tensor view(Graph& graph, const Tensor& x, const Shape& shape, const std::function<Indices(const Indices&)>& source) {
  if (is_empty(shape) || is_empty(x.shape)) return zeros(graph, x.type, shape);
  return graph.compute("", shape, [&](const Indices& i) { return load(x, source(i)); });
}

Tensor reshape(Graph& graph, const Tensor& x, Shape shape) {
  const Extent count = size_of(x.shape);
  const Shape asked = shape;
  if (const auto open = std::ranges::find(shape, Extent(-1)); open != shape.end()) {
    require(std::ranges::count(shape, Extent(-1)) == 1, "only one extent of a new shape may be -1");
    *open = 1;
    const Extent rest = size_of(shape);
    require(rest != 0, "an extent of -1 is ambiguous beside an extent of 0");
    // The part that varies must cancel. Whether the fixed factor divides what is left may differ from run to run.
    const std::optional<Extent> left = exact_quotient(count, rest / rest.factor());
    *open = left ? *left / rest.factor() : quotient_at_round_sizes(count, rest);
  }
  require(graph.require_equal(size_of(shape), count).has_value(), "cannot reshape {} to {}", to_string(x.shape),
          to_string(asked));
  if (shape == x.shape) return x;
  return view(graph, x, shape, [&](const Indices& i) { return reshaped_indices(i, shape, x.shape); });
}

Tensor transpose(Graph& graph, const Tensor& x, const Axes& order) {
  require(order.size() == x.rank(), "the permutation has {} axes, but the tensor {}", order.size(), x.rank());
  const Axes axes = resolve_axes(order, x.rank());
  if (std::ranges::is_sorted(axes)) return x;
  Shape shape;
  for (const int64_t axis : axes) shape.push_back(x.shape[axis]);
  return view(graph, x, shape, [&](const Indices& i) {
    Indices source(i.size());
    for (size_t k = 0; k < i.size(); ++k) source[axes[k]] = i[k];
    return source;
  });
}

Tensor squeeze(Graph& graph, const Tensor& x, const Axes& axes) {
  Shape shape = x.shape;
  for (const int64_t axis : resolve_axes(axes, x.rank())) {
    require(graph.require_equal(shape[axis], 1).has_value(), "cannot remove axis {} of {}: its extent is not 1", axis,
            to_string(x.shape));
    shape[axis] = -1;
  }
  std::erase(shape, Extent(-1));
  return reshape(graph, x, shape);
}

Axes unit_axes(const Tensor& x) {
  Axes axes = axis_range(0, x.rank());
  std::erase_if(axes, [&](int64_t axis) { return x.shape[axis] > 1 || x.shape[axis] < 1; });
  return axes;
}

Tensor unsqueeze(Graph& graph, const Tensor& x, const Axes& axes) {
  Axes added = resolve_axes(axes, x.rank() + static_cast<int>(axes.size()));
  std::ranges::sort(added);
  Shape shape = x.shape;
  for (const int64_t axis : added) shape.insert(shape.begin() + axis, 1);
  return reshape(graph, x, shape);
}

Tensor expand(Graph& graph, const Tensor& x, const Shape& shape) {
  const Shape result = broadcast_shapes(graph, x.shape, shape);
  if (result == x.shape) return x;
  return view(graph, x, result, [&](const Indices& i) { return broadcast_indices(x.shape, i); });
}

Tensor tile(Graph& graph, const Tensor& x, const Shape& repeats) {
  require(repeats.size() == x.rank(), "there are {} repeats for {} axes", repeats.size(), x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) shape.push_back(checked_product(x.shape[axis], repeats[axis]));
  return view(graph, x, shape, [&](Indices i) {
    for (int axis = 0; axis < x.rank(); ++axis) i[axis] = i[axis] % x.shape[axis];
    return i;
  });
}

Tensor slice(Graph& graph, const Tensor& x, const std::vector<Slice>& slices) {
  Axes axes;
  for (const Slice& range : slices) axes.push_back(range.axis);
  axes = resolve_axes(axes, x.rank());
  Shape shape = x.shape;
  Shape starts(x.rank(), 0);
  Shape steps(x.rank(), 1);
  for (size_t k = 0; k < slices.size(); ++k) {
    const int64_t axis = axes[k];
    const Extent extent = x.shape[axis];
    require(slices[k].step != 0, "the step of a slice cannot be 0");
    if (extent == 0) continue;
    const int64_t step = std::clamp(slices[k].step, -extent.most(), extent.most());
    const auto place = [&](Extent position, int64_t lowest) {
      if (!position.varies()) position = std::clamp(position.most(), -max_elements - 1, max_elements);
      const Extent is_negative = smaller(larger(-position, 0), 1);
      return smaller(larger(position + extent * is_negative, lowest), step > 0 ? extent : extent - 1);
    };
    steps[axis] = step;
    if (step > 0 && extent.varies() && !slices[k].start.varies() && !slices[k].end.varies()) {
      const auto [start, length] = run_between(extent, slices[k].start, slices[k].end);
      starts[axis] = start;
      shape[axis] = ceil_div(length, step);
      continue;
    }
    starts[axis] = place(slices[k].start, 0);
    const Extent distance = place(slices[k].end, step > 0 ? 0 : -1) - starts[axis];
    shape[axis] = larger(0, ceil_div(step > 0 ? distance : -distance, std::abs(step)));
  }
  if (shape == x.shape && steps == Shape(x.rank(), 1)) return x;
  return view(graph, x, shape, [&](Indices i) {
    for (const int64_t axis : axes) i[axis] = i[axis] * steps[axis] + starts[axis];
    return i;
  });
}

Tensor take(Graph& graph, const Tensor& x, int64_t axis, int64_t position) {
  const int along = resolve_axis(axis, x.rank());
  const Extent extent = x.shape[along];
  require(position >= -extent.most() && position < extent.most() &&
              require_at_most(graph, position < 0 ? -position : position + 1, extent),
          "index {} is out of range for an axis of {}", position, extent);
  Shape shape = x.shape;
  shape.erase(shape.begin() + along);
  return view(graph, x, shape, [&](Indices i) {
    i.insert(i.begin() + along, position < 0 ? extent + position : Extent(position));
    return i;
  });
}

std::vector<Tensor> split(Graph& graph, const Tensor& x, int64_t axis, const Shape& sizes) {
  const Extent extent = x.shape[resolve_axis(axis, x.rank())];
  std::vector<Tensor> parts;
  Extent start;
  for (const Extent& size : sizes) {
    if (size < 0 || size.least() > (extent - start).most()) break;
    const int along = resolve_axis(axis, x.rank());
    parts.push_back(size == extent ? x : view(graph, x, with(x.shape, along, size), [&](const Indices& i) {
      return with(i, along, i[along] + start);
    }));
    start += size;
  }
  require(parts.size() == sizes.size() && graph.require_equal(start, extent),
          "the parts' sizes do not add up to the extent {}", extent);
  return parts;
}

Tensor concat(Graph& graph, const std::vector<Tensor>& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to concatenate");
  const int along = resolve_axis(axis, parts[0].rank());
  Shape shape = with(parts[0].shape, along, 0);
  std::vector<Tensor> filled;
  for (const Tensor& piece : parts) {
    require(piece.type == parts[0].type && piece.rank() == shape.size() &&
                common_shape(graph, with(piece.shape, along, shape[along]), shape),
            "cannot concatenate {} {} and {} {} along axis {}", to_string(parts[0].type), to_string(parts[0].shape),
            to_string(piece.type), to_string(piece.shape), along);
    shape[along] += piece.shape[along];
    if (piece.shape[along] != 0) filled.push_back(piece);
  }
  if (filled.size() <= 1) return filled.empty() ? parts[0] : filled[0];
  if (filled.size() > widest_concat) {
    std::vector<Tensor> groups;
    for (int64_t first = 0; first < filled.size(); first += widest_concat) {
      groups.push_back(concat(graph, part(filled, first, std::min(first + widest_concat, std::ssize(filled))), along));
    }
    return concat(graph, groups, along);
  }
  return graph.compute("concat", shape, [&](const Indices& i) {
    Expr value;
    Extent start = shape[along];
    for (auto piece = filled.rbegin(); piece != filled.rend(); ++piece) {
      start = start - piece->shape[along];
      const Expr element = load(*piece, with(i, along, i[along] - start));
      value = value ? select(in_range(i[along] - start, piece->shape[along]), element, value) : element;
    }
    return value;
  });
}

Tensor stack(Graph& graph, std::vector<Tensor> parts, int64_t axis) {
  for (Tensor& piece : parts) piece = unsqueeze(graph, piece, {axis});
  return concat(graph, parts, axis);
}

Tensor pad(Graph& graph, const Tensor& x, const Shape& before, const Shape& after, PadMode mode, const Expr& fill) {
  require(before.size() == x.rank() && after.size() == x.rank(), "the padding does not have two amounts for each axis");
  require(fill.type() == x.type, "the padding value is {}, not {}", to_string(fill.type()), to_string(x.type));
  Shape shape = x.shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    require_bounded(before[axis], "the padding");
    require_bounded(after[axis], "the padding");
    shape[axis] += before[axis] + after[axis];
  }
  if (shape == x.shape && before == Shape(x.rank(), 0)) return x;
  if (is_empty(shape)) return zeros(graph, x.type, shape);
  return graph.compute("", shape, [&](const Indices& i) {
    Indices source;
    for (int axis = 0; axis < x.rank(); ++axis) {
      source.push_back(i[axis] - before[axis]);
      if (mode == PadMode::constant || source[axis].within(x.shape[axis])) continue;
      // Cropping comes first: what it removes is not repeated.
      const Extent first = larger(0, -before[axis]);
      const Extent kept = x.shape[axis] - first + smaller(0, after[axis]);
      require(require_at_most(graph, 1, kept), "an empty axis can only be padded with a constant");
      if (kept.varies() || shape[axis].varies()) {
        source[axis] = lookup(padded_source(source[axis] - first, kept, mode) + index_value(first), x.shape[axis]);
        continue;
      }
      require_table({shape[axis]}, "the padded axis");
      std::vector<int64_t> table(shape[axis]);
      for (int64_t k = 0; k < shape[axis]; ++k)
        table[k] = first + padded_source(k - before[axis] - first, kept, mode)->integer;
      source[axis] = table_index(graph, table, i[axis], x.shape[axis]);
    }
    if (fill->op == Op::constant) return load(x, source, fill);
    Expr value = load(x, source);
    for (int axis = 0; axis < x.rank(); ++axis) value = select(in_range(source[axis], x.shape[axis]), value, fill);
    return value;
  });
}

Index table_index(Graph& graph, const std::vector<int64_t>& table, const Index& index, int64_t extent) {
  // Tries first + (index / run) × step, which covers slices and whole-number upsampling.
  const int64_t count = std::ssize(table);
  const int64_t run = std::ranges::find_if(table, [&](int64_t entry) { return entry != table[0]; }) - table.begin();
  const int64_t step = run < count ? table[run] - table[0] : 0;
  bool regular = count > 0;
  for (int64_t k = 0; k < count && regular; ++k) regular = table[k] == table[0] + k / run * step;
  if (regular) return index / run * step + table[0];
  return lookup(load(integer_table(graph, {count}, table), {index}), extent);
}

Tensor depth_to_space(Graph& graph, const Tensor& x, int64_t block, bool channel_major) {
  require_rank(x, 4, "the input");
  require(block > 0 && x.shape[1] % checked_product(block, block) == 0, "{} channels do not form blocks of size {}",
          x.shape[1], block);
  const int64_t channels = x.shape[1] / (block * block);
  return view(graph, x, {x.shape[0], channels, x.shape[2] * block, x.shape[3] * block}, [&](const Indices& i) {
    const Index cell = i[2] % block * block + i[3] % block;
    const Index channel = channel_major ? i[1] * (block * block) + cell : cell * channels + i[1];
    return Indices{i[0], channel, i[2] / block, i[3] / block};
  });
}

Tensor space_to_depth(Graph& graph, const Tensor& x, int64_t block, bool channel_major) {
  require_rank(x, 4, "the input");
  require(block > 0 && common_shape(graph, {x.shape[2] % block, x.shape[3] % block}, {0, 0}),
          "{} does not form blocks of size {}", to_string(x.shape), block);
  const int64_t channels = x.shape[1];
  const Shape shape{x.shape[0], element_count({channels, block, block}), x.shape[2] / block, x.shape[3] / block};
  return view(graph, x, shape, [&](const Indices& i) {
    const Index cell = channel_major ? i[1] % (block * block) : i[1] / channels;
    const Index channel = channel_major ? i[1] / (block * block) : i[1] % channels;
    return Indices{i[0], channel, i[2] * block + cell / block, i[3] * block + cell % block};
  });
}

}  // namespace nt::ops
