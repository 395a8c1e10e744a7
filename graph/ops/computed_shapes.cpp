#include "graph/ops/computed_shapes.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/counts.hpp"
#include "graph/ops/movement.hpp"

namespace nt::ops {
namespace {

/// Any axis of a new shape could hold all the elements, and memory is laid out for every axis to do so. Past this many
/// elements, the user is asked for a closer bound.
constexpr double largest_unasked_room = 1 << 26;

/// For a positive divisor.
Expr rounded_up_quotient(const Expr& a, const Expr& b) { return b == index_value(1) ? a : (a + b - 1) / b; }

/// `high` less `low`, if it is written as `low` plus a positive number, as in x[i:i+1].
std::optional<int64_t> fixed_distance(const Expr& low, const Expr& high) {
  for (int side = 0; side < 2 && high->op == Op::add; ++side) {
    const Expr& number = high->args[side];
    if (high->args[1 - side] == low && number->op == Op::constant && number->integer > 0) return number->integer;
  }
  return std::nullopt;
}

}  // namespace

Tensor computed_reshape(Graph& graph, const Tensor& x, Elements shape, bool zero_copies) {
  const Extent total = size_of(x.shape);
  Expr given = index_value(1);  // The product of the extents other than -1.
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Expr& extent = shape[axis];
    const std::optional<Extent> formula = formula_of(extent);
    if (zero_copies && axis < x.rank() && (!formula || *formula == 0)) {
      extent = formula ? index_value(x.shape[axis]) : select(equal(extent, 0), index_value(x.shape[axis]), extent);
    }
    given = given * (formula && *formula != -1 ? extent : unary(Op::abs, extent));
  }
  Shape extents(shape.size(), -1);
  std::vector<size_t> open;
  int64_t known = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (const std::optional<Extent> formula = formula_of(shape[axis]); formula && *formula != -1) {
      extents[axis] = *formula;
      known = checked_product(known, std::max<int64_t>(formula->least(), 1));
    } else {
      open.push_back(axis);
    }
  }
  Expr inferred = index_value(0);
  for (const size_t axis : open) inferred = inferred + cast(DType::i64, equal(shape[axis], -1));
  if (open.size() > 1) check_value(graph, "check that only one extent of a new shape is -1", below(inferred, 2));
  std::optional<Extent> most = total / known;
  if (std::pow(most->most(), open.size()) > largest_unasked_room && open.size() > 1) most.reset();
  if (total == 0) most.reset();
  for (const size_t axis : open) {
    const Expr value = select(equal(shape[axis], -1), index_value(total) / given, shape[axis]);
    // A lone open axis has no choice, so its formula serves, and the run only checks the argument.
    const std::optional<Extent> left =
        open.size() == 1 ? exact_quotient(total, size_of(with(extents, axis, 1))) : std::nullopt;
    if (left) check_value(graph, "check that a new shape holds all the elements", equal(value, index_value(*left)));
    extents[axis] = left ? *left : checked_count(graph, value, most);
  }
  return reshape(graph, x, extents);
}

Tensor computed_expand(Graph& graph, const Tensor& x, const Elements& shape) {
  Shape extents;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const int own = axis + x.rank() - static_cast<int>(shape.size());
    if (own < 0 || x.shape[own] == 1 || formula_of(shape[axis])) {
      extents.push_back(checked_count(graph, shape[axis]));
      continue;
    }
    extents.push_back(x.shape[own]);
    check_value(graph, "check that a shape broadcasts",
                either(equal(shape[axis], 1), equal(shape[axis], index_value(x.shape[own]))));
  }
  return expand(graph, x, extents);
}

Tensor computed_slice(Graph& graph, const Tensor& x, int64_t axis, const Expr& start, const Expr& end, int64_t step) {
  const int along = resolve_axis(axis, x.rank());
  const Extent extent = x.shape[along];
  require(step != 0, "the step of a slice cannot be 0");
  if (extent == 0) return x;
  step = std::clamp(step, -extent.most(), extent.most());
  const auto place = [&](const Expr& position, int64_t lowest) {
    const Expr from_start = select(below(position, 0), position + index_value(extent), position);
    return minimum(maximum(from_start, index_value(lowest)), index_value(step > 0 ? extent : extent - 1));
  };
  const Expr first = place(start, 0), distance = place(end, step > 0 ? 0 : -1) - first;
  const Expr length = rounded_up_quotient(step > 0 ? distance : -distance, index_value(std::abs(step)));
  const Extent offset = start == index_value(0) ? Extent(0) : count_of(graph, first, extent);
  const Extent longest = ceil_div(
      smaller(extent, (step > 0 ? fixed_distance(start, end) : fixed_distance(end, start)).value_or(max_elements)),
      std::abs(step));
  return view(graph, x, with(x.shape, along, count_of(graph, length, longest)),
              [&](const Indices& i) { return with(i, along, i[along] * step + offset); });
}

Tensor computed_range(Graph& graph, const Tensor& start, const Tensor& limit, const Tensor& step) {
  for (const Tensor& each : {start, limit, step}) {
    require(size_of(each.shape) == 1 && each.type == start.type,
            "the start, the limit and the step must be scalars of one type");
  }
  const DType wide = is_float(start.type) ? DType::f64 : DType::i64;
  const Expr first = graph.element(start, 0), by = graph.element(step, 0);
  check_value(graph, "check that a step is not 0", unary(Op::bit_not, equal(by, 0)));
  Expr distance = cast(wide, graph.element(limit, 0));
  if (first != constant_like(first, 0)) distance = distance - cast(wide, first);
  const Expr length =
      is_float(wide) ? cast(DType::i64, unary(Op::ceil, distance / cast(wide, by)))
                     : rounded_up_quotient(select(below(by, 0), -distance, distance), unary(Op::abs, cast(wide, by)));
  const Extent count = count_of(graph, length);
  return graph.compute("range", {count},
                       [&](const Indices& i) { return first + cast(start.type, index_value(i[0])) * by; });
}

}  // namespace nt::ops
