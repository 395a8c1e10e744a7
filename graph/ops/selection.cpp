#include "graph/ops/selection.hpp"

#include <cmath>

#include "graph/ops/counts.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"

namespace nt::ops {
namespace {

/// Up to here, a kernel that compares all pairs is quicker than sorting, and keeps a GPU's data on the GPU.
constexpr int64_t most_ranked_by_pairs = 16;

/// An int64 that sorts as the element does. Both zeros are equal, and NaN is the largest.
Expr sort_key(const Expr& x) {
  if (x.type() == DType::u64) return apply(Op::bit_xor, {cast(DType::i64, x), integer_constant(DType::i64, INT64_MIN)});
  if (!is_float(x.type())) return cast(DType::i64, x);
  const Expr bits = cast(DType::i64, bitcast(x.type() == DType::f64 ? DType::i64 : DType::i32, unary(Op::abs, x)));
  return select(is_nan(x), integer_constant(DType::i64, INT64_MAX), select(below(x, 0), -bits, bits));
}

Axes with_last(int axis, int rank) { return joined(joined(axis_range(0, axis), axis_range(axis + 1, rank)), {axis}); }

Tensor positions_by_pairs(Graph& graph, const Tensor& keys, int axis, const Extent& k, const std::string& label) {
  const Tensor ranks = graph.compute("", keys.shape, [&](const Indices& i) {
    const Var j = fresh_var(keys.shape[axis]);
    const Expr other = load(keys, with(i, axis, j)), own = load(keys, i);
    const Expr ahead = either(less(other, own), both(equal(other, own), less(index_value(j), index_value(i[axis]))));
    return reduce(Reducer::sum, {j}, cast(DType::i64, ahead));
  });
  return graph.compute(label, with(keys.shape, axis, k), [&](const Indices& i) {
    const Var j = fresh_var(keys.shape[axis]);
    const Expr found = equal(load(ranks, with(i, axis, j)), index_value(i[axis]));
    return reduce(Reducer::sum, {j}, select(found, index_value(j), index_value(0)));
  });
}

Tensor positions_by_sorting(Graph& graph, const Tensor& keys, int axis, const Extent& k) {
  const Tensor rows = transpose(graph, keys, with_last(axis, keys.rank()));
  const Shape outer = part(rows.shape, 0, rows.rank() - 1);
  const Extent count = size_of(outer), n = keys.shape[axis];
  const Tensor all = call_routine(graph, Routine::rank, {count, n, smaller(k, n)}, {rows},
                                  {{DType::i64, count * k}, {DType::i64, n}})[0];
  return view(graph, all, with(keys.shape, axis, k), [&](const Indices& i) {
    return Indices{ordinal(joined(part(i, 0, axis), part(i, axis + 1, keys.rank())), outer) * k + i[axis]};
  });
}

/// The start of a routine's output.
Tensor first_of(Graph& graph, const Tensor& vector, const Extent& count) {
  return view(graph, vector, {count}, [](const Indices& i) { return i; });
}

Tensor corners_of(Graph& graph, const Tensor& boxes, const Shape& shape, bool centred) {
  return graph.compute("corners " + to_string(shape), shape, [&](const Indices& i) {
    const Expr a = load(boxes, with(i, 2, i[2] % 2)), b = load(boxes, with(i, 2, i[2] % 2 + 2));
    const Expr is_low = in_range(i[2], 2);
    return cast(DType::f32,
                centred ? select(is_low, a - b / 2, a + b / 2) : select(is_low, minimum(a, b), maximum(a, b)));
  });
}

}  // namespace

Ranking top_k(Graph& graph, const Tensor& x, int64_t axis, const Extent& k, bool largest) {
  const int along = resolve_axis(axis, x.rank());
  const Extent extent = x.shape[along];
  require(k >= 0 && k.least() <= extent.most() && require_at_most(graph, k, extent), "cannot take {} of {} elements", k,
          extent);
  const Shape shape = with(x.shape, along, k);
  if (is_empty(shape)) return {zeros(graph, x.type, shape), zeros(graph, DType::i64, shape)};
  const std::string label = fmt::format("top_{} {}", k, to_string(x.shape));
  const Tensor keys = map(graph, "sort_keys " + to_string(x.shape), x, [&](const Expr& element) {
    return largest ? unary(Op::bit_not, sort_key(element)) : sort_key(element);
  });
  const Tensor positions = k == 1 ? reduce_axes(graph, keys, {along}, {Reducer::argmin, true, "top_1"})
                           : extent.most() <= most_ranked_by_pairs ? positions_by_pairs(graph, keys, along, k, label)
                                                                   : positions_by_sorting(graph, keys, along, k);
  const Tensor values = graph.compute(
      label, shape, [&](const Indices& i) { return load(x, with(i, along, lookup(load(positions, i), extent))); });
  return {values, positions};
}

Tensor nonzero_positions(Graph& graph, const Tensor& x) {
  if (is_empty(x.shape)) return zeros(graph, DType::i64, {0});
  const Extent n = size_of(x.shape);
  const std::vector<Tensor> found = call_routine(graph, Routine::nonzero, {n}, {convert(graph, x, DType::boolean)},
                                                 {{DType::i64, n}, {DType::i64, 1}});
  return first_of(graph, found[0], count_of(graph, graph.element(found[1], 0), n));
}

Tensor nonzero_coordinates(Graph& graph, const Tensor& x) {
  const Tensor positions = nonzero_positions(graph, x);
  std::vector<Tensor> rows;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr stride = index_value(size_of(part(x.shape, axis + 1, x.rank())));
    rows.push_back(map(graph, "coordinates", positions, [&](const Expr& position) {
      const Expr outer = axis + 1 == x.rank() ? position : position / stride;
      return axis == 0 ? outer : apply(Op::rem, {outer, index_value(x.shape[axis])});
    }));
  }
  return rows.empty() ? zeros(graph, DType::i64, {0, positions.shape[0]}) : stack(graph, rows, 0);
}

Groups unique(Graph& graph, const Tensor& x, int64_t axis, bool sorted) {
  const int along = resolve_axis(axis, x.rank());
  const Extent n = x.shape[along];
  if (n == 0) {
    const Tensor none = zeros(graph, DType::i64, {0});
    return {x, none, none, none};
  }
  const Axes order = joined({along}, part(with_last(along, x.rank()), 0, x.rank() - 1));
  const Tensor keys = map(graph, "sort_keys " + to_string(x.shape), transpose(graph, x, order), sort_key);
  const Vector each{DType::i64, n};
  const std::vector<Tensor> found =
      call_routine(graph, Routine::unique, {n, size_of(with(x.shape, along, 1)), int{sorted}}, {keys},
                   {each, each, each, {DType::i64, 1}, {DType::i64, 2 * n}});
  const Extent count = count_of(graph, graph.element(found[3], 0), n);
  const Tensor firsts = first_of(graph, found[0], count);
  return {gather(graph, x, firsts, along, 0, Negative::error), firsts, found[1], first_of(graph, found[2], count)};
}

Tensor suppress(Graph& graph, const Tensor& boxes, const Tensor& scores, const Suppression& how) {
  require_rank(scores, 3, "the scores");
  const Extent batches = scores.shape[0], classes = scores.shape[1], n = scores.shape[2];
  require_shape(graph, boxes, {batches, n, 4}, "the boxes");
  require(n.most() <= UINT32_MAX, "there may be 2^32 boxes, not {}", n);
  require(is_float(boxes.type) && is_float(scores.type), "the boxes and the scores must be floats");
  const auto one = [&](const Tensor& value, DType type) { return convert(graph, reshape(graph, value, {1}), type); };
  const Tensor wanted = one(how.most, DType::i64), overlap = one(how.overlap, DType::f32);
  Extent most = n;
  if (graph.is_constant(wanted))
    most = smaller(n, std::clamp<int64_t>(graph.value(wanted).integer(0), 0, max_elements));
  const Extent room = size_of({batches, classes, most});
  if (room == 0) return zeros(graph, DType::i64, {0, 3});
  const Tensor is_share = map(graph, "", overlap, [](const Expr& v) { return equal(v, clamp(v, 0, 1)); });
  require(!graph.is_constant(is_share) || graph.value(is_share).integer(0) != 0, "the overlap must be from 0 to 1");
  graph.check("check that the overlap is from 0 to 1", is_share);
  const Tensor least =
      how.least_score ? one(*how.least_score, DType::f32) : graph.constant(Array::of_reals(DType::f32, {1}, {NAN}));
  const std::vector<Tensor> found =
      call_routine(graph, Routine::suppress, {batches, classes, n, most},
                   {corners_of(graph, boxes, {batches, n, 4}, how.centred), convert(graph, scores, DType::f32),
                    concat(graph, {overlap, least}, 0), wanted},
                   {{DType::i64, 3 * room}, {DType::i64, 1}, {DType::i64, n}, {DType::f32, 5 * most}});
  return view(graph, found[0], {count_of(graph, graph.element(found[1], 0), room), 3},
              [](const Indices& i) { return Indices{i[0] * 3 + i[1]}; });
}

}  // namespace nt::ops
