#include "graph/ops/gather.hpp"

#include "graph/expr/rewrite.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/scalar.hpp"

namespace nt::ops {
namespace {

/// The largest of the positions, if they are a formula of their places and of sizes, as a Range's are.
std::optional<Extent> highest_position(const Graph& graph, const Tensor& positions) {
  Expr element = load(positions, to_indices(fresh_vars(positions.shape)));
  while (element->op == Op::load && graph.stage(element->tensor.id) != nullptr) {
    element = inline_load(*graph.stage(element->tensor.id), element);
  }
  const bool is_formula = element->op == Op::index_value && !element->indices[0].has_lookup();
  const auto is_plain = [](const Term& term) { return !term.compound; };
  if (!is_formula || !std::ranges::all_of(element->indices[0].terms(), is_plain)) return std::nullopt;
  return element->indices[0].highest();
}

}  // namespace

Index checked_position(const Expr& position, const Extent& extent, Negative negative) {
  require(is_signed_integer(position.type()), "indices must be signed integers, not {}", to_string(position.type()));
  const Expr wide = cast(DType::i64, position);
  if (negative == Negative::error) return lookup(wide, extent);
  return lookup(select(below(wide, 0), wide + index_value(extent), wide), extent);
}

Tensor gather(Graph& graph, const Tensor& x, const Tensor& positions, int64_t axis, int64_t batch_axes,
              Negative negative) {
  const int along = resolve_axis(axis, x.rank());
  require(batch_axes >= 0 && batch_axes <= std::min(along, positions.rank()) &&
              common_shape(graph, part(x.shape, 0, batch_axes), part(positions.shape, 0, batch_axes)),
          "indices of shape {} do not fit data of shape {} with {} batch axes", to_string(positions.shape),
          to_string(x.shape), batch_axes);
  const Shape added = part(positions.shape, batch_axes, positions.rank());
  const int64_t end = along + std::ssize(added);
  const auto place = [&](const Indices& i) { return joined(part(i, 0, batch_axes), part(i, along, end)); };
  const Extent extent = x.shape[along];
  const Shape shape = joined(joined(part(x.shape, 0, along), added), part(x.shape, along + 1, x.rank()));
  const auto source = [&](const Indices& i, const Index& position) {
    return joined(joined(part(i, 0, along), {position}), part(i, end, std::ssize(i)));
  };
  if (graph.is_constant(positions) && is_signed_integer(positions.type) && !extent.varies()) {
    require_table(positions.shape, "gathering by constant indices");
    std::vector<int64_t> table = graph.value(positions).integers();
    for (int64_t& position : table) {
      require(position >= (negative == Negative::error ? 0 : -extent.most()) && position < extent,
              "index {} is out of range for an axis of {}", position, extent);
      position = floor_mod(position, extent);
    }
    return view(graph, x, shape, [&](const Indices& i) {
      return source(i, table_index(graph, table, flatten(place(i), positions.shape), extent));
    });
  }
  if (graph.is_constant(positions) && size_of(positions.shape) == 1 && is_signed_integer(positions.type)) {
    const Extent position = std::clamp(graph.value(positions).integer(0), -max_elements, max_elements);
    const Index from = position < 0 && negative != Negative::error ? position + extent : position;
    if (from.within(extent)) return view(graph, x, shape, [&](const Indices& i) { return source(i, from); });
  }
  // As a requirement on the sizes, this gets a clearer error, and keeps the typical sizes within the table.
  if (const std::optional<Extent> highest = highest_position(graph, positions); highest) {
    const Extent needed = (*highest + 1) * smaller(size_of(positions.shape), 1);
    require(require_at_most(graph, needed, extent), "index {} is out of range for an axis of {}", *highest, extent);
  }
  const std::string label = fmt::format("gather {} of {}", to_string(positions.shape), to_string(x.shape));
  return graph.compute(label, shape, [&](const Indices& i) {
    return load(x, source(i, checked_position(load(positions, place(i)), extent, negative)));
  });
}

Tensor gather_elements(Graph& graph, const Tensor& x, const Tensor& positions, int64_t axis) {
  const int along = resolve_axis(axis, x.rank());
  require_rank(positions, x.rank(), "the indices");
  for (int other = 0; other < x.rank(); ++other) {
    require(other == along || require_at_most(graph, positions.shape[other], x.shape[other]),
            "indices of shape {} do not fit data of shape {}", to_string(positions.shape), to_string(x.shape));
  }
  return graph.compute("gather_elements " + to_string(x.shape), positions.shape, [&](const Indices& i) {
    return load(x, with(i, along, checked_position(load(positions, i), x.shape[along])));
  });
}

Tensor gather_nd(Graph& graph, const Tensor& x, const Tensor& positions, int64_t batch_axes, Negative negative) {
  const int rows = positions.rank() - 1;
  require(batch_axes >= 0 && batch_axes <= rows && batch_axes + positions.shape[rows] <= x.rank() &&
              common_shape(graph, part(x.shape, 0, batch_axes), part(positions.shape, 0, batch_axes)),
          "indices of shape {} do not fit data of shape {} with {} batch axes", to_string(positions.shape),
          to_string(x.shape), batch_axes);
  const int64_t depth = positions.shape[rows];
  const Shape shape = joined(part(positions.shape, 0, rows), part(x.shape, batch_axes + depth, x.rank()));
  return graph.compute("gather_nd " + to_string(x.shape), shape, [&](const Indices& i) {
    Indices source = part(i, 0, batch_axes);
    for (int64_t k = 0; k < depth; ++k) {
      source.push_back(
          checked_position(load(positions, joined(part(i, 0, rows), {k})), x.shape[batch_axes + k], negative));
    }
    return load(x, joined(source, part(i, rows, std::ssize(i))));
  });
}

Tensor reverse_sequences(Graph& graph, const Tensor& x, const Tensor& lengths, int64_t batch_axis, int64_t time_axis) {
  const Axes axes = resolve_axes({batch_axis, time_axis}, x.rank());
  require_shape(graph, lengths, {x.shape[axes[0]]}, "the lengths");
  const int time = static_cast<int>(axes[1]);
  return graph.compute("reverse_sequence " + to_string(x.shape), x.shape, [&](const Indices& i) {
    const Expr length = index_value(lookup(cast(DType::i64, load(lengths, {i[axes[0]]})), x.shape[time] + 1));
    const Expr step = index_value(i[time]);
    return load(x, with(i, time, lookup(select(less(step, length), length - step - 1, step), x.shape[time])));
  });
}

}  // namespace nt::ops
