#include "graph/ops/scatter.hpp"

#include "graph/ops/counts.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/scalar.hpp"

namespace nt::ops {
namespace {

/// Up to this many updates along the axis, a kernel has each element look for its own. That fuses with what follows,
/// and keeps a GPU's data on the GPU.
constexpr int64_t most_searched_updates = 8;

/// Whether update number `update` along the axis goes to the place i.
Expr lands_on(const Tensor& targets, const Indices& i, int axis, const Var& update) {
  return equal(load(targets, with(i, axis, update), integer_constant(DType::i64, -1)), index_value(i[axis]));
}

/// For each place, the number along the axis of the last update that goes there, or -1.
Tensor last_writers(Graph& graph, const Tensor& targets, const Shape& places, int axis) {
  if (!graph.is_constant(targets) || varies(places)) {
    return graph.compute("", places, [&](const Indices& i) {
      const Var update = fresh_var(targets.shape[axis]);
      return reduce(Reducer::max, {update},
                    select(lands_on(targets, i, axis, update), index_value(update), index_value(-1)));
    });
  }
  require_table(places, "scattering by constant indices");
  const Array known = graph.value(targets);
  const std::vector<int64_t> from = strides_of(targets.shape);
  const std::vector<int64_t> to = strides_of(places);
  std::vector<int64_t> writers(element_count(places), -1);
  for (int64_t k = 0; k < known.size(); ++k) {
    int64_t place = 0;
    for (int a = 0; a < targets.rank(); ++a)
      place += to[a] * (a == axis ? known.integer(k) : k / from[a] % int64_t{targets.shape[a]});
    writers[place] = k / from[axis] % targets.shape[axis];
  }
  return integer_table(graph, places, writers);
}

/// Applies one update after another. `targets` has, for each, the number of a row of `width` elements in x.
Tensor scatter_in_turn(Graph& graph, const Tensor& x, const Tensor& targets, const Tensor& updates, const Extent& rows,
                       const Extent& width, Combine combine) {
  static const std::map<Combine, Combination> combinations{{std::nullopt, Combination::overwrite},
                                                           {Reducer::sum, Combination::add},
                                                           {Reducer::product, Combination::multiply},
                                                           {Reducer::max, Combination::max},
                                                           {Reducer::min, Combination::min}};
  static const std::map<DType, Scattered> elements{{DType::f32, Scattered::float32},
                                                   {DType::f64, Scattered::float64},
                                                   {DType::i64, Scattered::int64},
                                                   {DType::u64, Scattered::uint64}};
  const DType type = !combine || elements.contains(x.type) ? x.type : DType::i64;
  const bool as_bytes = !elements.contains(type);
  const Shape arguments{rows, size_of(targets.shape), as_bytes ? width * byte_size(type) : width,
                        static_cast<int>(as_bytes ? Scattered::bytes : elements.at(type)),
                        static_cast<int>(combinations.at(combine))};
  const Tensor result =
      call_routine(graph, Routine::scatter, arguments,
                   {convert(graph, x, type), targets, convert(graph, updates, type)}, {{type, size_of(x.shape)}})[0];
  return convert(graph, reshape(graph, result, x.shape), x.type);
}

/// `targets` holds checked positions along the axis. `places`, which it is indexed like, broadcasts to x.
Tensor scatter(Graph& graph, const std::string& label, const Tensor& x, const Tensor& targets, const Tensor& updates,
               const Shape& places, int axis, Combine combine) {
  require(updates.type == x.type, "the updates are {}, not {}", to_string(updates.type), to_string(x.type));
  if (is_empty(updates.shape)) return x;
  const Extent count = updates.shape[axis];
  if (count.most() > most_searched_updates && (combine || !graph.is_constant(targets) || varies(places))) {
    if (places != x.shape) return scatter_in_turn(graph, x, targets, updates, x.shape[0], x.shape[1], combine);
    const Tensor elements = graph.compute(label, targets.shape, [&](const Indices& i) {
      Expr position = index_value(0);
      for (int a = 0; a < x.rank(); ++a) {
        // A run whose indices do not fit the data fails later, and must not write outside it until then.
        const Expr own = a == axis ? load(targets, i) : index_value(lookup(index_value(i[a]), x.shape[a]));
        position = position * index_value(x.shape[a]) + own;
      }
      return position;
    });
    const Tensor values = view(graph, updates, targets.shape, [](const Indices& i) { return i; });
    return scatter_in_turn(graph, x, elements, values, size_of(x.shape), 1, combine);
  }
  if (combine) {
    const Tensor arrivals = graph.compute("", x.shape, [&](const Indices& i) {
      const Var update = fresh_var(count);
      return reduce(*combine, {update},
                    select(lands_on(targets, broadcast_indices(places, i), axis, update),
                           load(updates, with(i, axis, update)), identity_of(*combine, x.type)));
    });
    return graph.compute(label, x.shape,
                         [&](const Indices& i) { return apply(combiner(*combine), {load(x, i), load(arrivals, i)}); });
  }
  const Tensor writers = last_writers(graph, targets, places, axis);
  return graph.compute(label, x.shape, [&](const Indices& i) {
    const Expr writer = load(writers, broadcast_indices(places, i));
    // A run may have no update at all.
    const Index update = lookup(relu(writer), larger(count, 1));
    return select(below(writer, 0), load(x, i), load(updates, with(i, axis, update)));
  });
}

}  // namespace

Tensor scatter_elements(Graph& graph, const Tensor& x, const Tensor& positions, const Tensor& updates, int64_t axis,
                        Combine combine) {
  const int along = resolve_axis(axis, x.rank());
  require_rank(positions, x.rank(), "the indices");
  require_shape(graph, updates, positions.shape, "the updates");
  for (int other = 0; other < x.rank(); ++other) {
    require(other == along || require_at_most(graph, positions.shape[other], x.shape[other]),
            "indices of shape {} do not fit data of shape {}", to_string(positions.shape), to_string(x.shape));
  }
  const Tensor targets = graph.compute("", positions.shape, [&](const Indices& i) {
    return index_value(checked_position(load(positions, i), x.shape[along]));
  });
  return scatter(graph, "scatter_elements " + to_string(x.shape), x, targets, updates, x.shape, along, combine);
}

Tensor scatter_nd(Graph& graph, const Tensor& x, const Tensor& positions, const Tensor& updates, Combine combine,
                  Negative negative) {
  require(positions.rank() > 0 && positions.shape.back() <= x.rank(), "indices of shape {} do not fit data of shape {}",
          to_string(positions.shape), to_string(x.shape));
  const int64_t depth = positions.shape.back();
  const Shape batch = part(positions.shape, 0, positions.rank() - 1);
  const Shape indexed = part(x.shape, 0, depth);
  const Shape piece = part(x.shape, depth, x.rank());
  require_shape(graph, updates, joined(batch, piece), "the updates");
  const Tensor rows = reshape(graph, positions, {size_of(batch), depth});
  const Tensor targets = graph.compute("", {rows.shape[0], 1}, [&](const Indices& i) {
    Indices place;
    for (int64_t k = 0; k < depth; ++k) place.push_back(checked_position(load(rows, {i[0], k}), indexed[k], negative));
    return index_value(ordinal(place, indexed));
  });
  const Tensor pieces = reshape(graph, x, {size_of(indexed), size_of(piece)});
  const Tensor result =
      scatter(graph, "scatter_nd " + to_string(x.shape), pieces, targets,
              reshape(graph, updates, with(pieces.shape, 0, rows.shape[0])), with(pieces.shape, 1, 1), 0, combine);
  return reshape(graph, result, x.shape);
}

Tensor overwrite_run(Graph& graph, const Tensor& x, const Tensor& starts, const Tensor& updates, int64_t axis,
                     bool circular) {
  const int along = resolve_axis(axis, x.rank());
  require(along > 0, "the axis cannot be the batch axis");
  require_rank(updates, x.rank(), "the updates");
  const Extent extent = x.shape[along];
  const Extent length = updates.shape[along];
  require_shape(graph, updates, with(x.shape, along, smaller(length, extent)), "the updates");
  require_shape(graph, starts, {x.shape[0]}, "the write indices");
  if (length == 0) return x;
  return graph.compute("tensor_scatter " + to_string(x.shape), x.shape, [&](const Indices& i) {
    const Expr start = load(starts, {i[0]});
    const Expr offset = circular ? floor_remainder(index_value(i[along]) - start, index_value(extent))
                                 : index_value(i[along] - lookup(start, extent - length + 1));
    const Expr inside = both(above(offset, -1), less(offset, index_value(length)));
    return select(inside,
                  load(updates, with(i, along, lookup(select(inside, offset, index_value(0)), larger(length, 1)))),
                  load(x, i));
  });
}

}  // namespace nt::ops
