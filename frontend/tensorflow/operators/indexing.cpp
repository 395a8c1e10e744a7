// Slices, gathers and scatters.
#include <bit>

#include "frontend/tensorflow/operators.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/scalar.hpp"
#include "graph/ops/scatter.hpp"

namespace nt::tensorflow {
namespace {

using namespace ops;

constexpr int64_t far_end = std::numeric_limits<int64_t>::max() / 2;

Values strided_slice(Node& node) {
  const Tensor& x = node.input(0);
  const Shape begins = node.sizes(1), ends = node.sizes(2), steps = node.constant_integers(3);
  const int count = static_cast<int>(begins.size());
  require(ends.size() == count && steps.size() == count && count < 64, "begin, end and strides must have one length");
  const auto mask = [&](const char* name) {
    return static_cast<uint64_t>(node.integer(name, 0)) & ((uint64_t{1} << count) - 1);
  };
  const uint64_t open_begin = mask("begin_mask"), open_end = mask("end_mask"), ellipsis = mask("ellipsis_mask");
  const uint64_t added = mask("new_axis_mask") & ~ellipsis, removed = mask("shrink_axis_mask");
  const int unnamed = x.rank() - (count - std::popcount(ellipsis | added));
  require(std::popcount(ellipsis) <= 1, "it has more than one ellipsis");
  require(unnamed >= 0, "it has too many indices for the shape {}", to_string(x.shape));

  std::vector<Slice> slices;
  std::vector<int> kept;  // The result's axes, with -1 for a new one.
  int axis = 0;
  for (int k = 0; k < count; ++k) {
    if (ellipsis >> k & 1) {
      for (int skipped = 0; skipped < unnamed; ++skipped) kept.push_back(axis++);
    } else if (added >> k & 1) {
      kept.push_back(-1);
    } else if (const Extent extent = x.shape[axis]; removed >> k & 1) {
      const Extent position = begins[k] < 0 ? begins[k] + extent : begins[k];
      require(position.most() >= 0 && position.least() < extent.most() && require_at_most(node.graph, 0, position) &&
                  require_at_most(node.graph, position + 1, extent),
              "index {} is out of range for an axis of {}", begins[k], extent);
      slices.push_back({axis++, position, position + 1});
    } else {
      const int64_t forward = steps[k] > 0 ? far_end : -far_end;
      Slice range{axis, open_begin >> k & 1 ? Extent(-forward) : begins[k],
                  open_end >> k & 1 ? Extent(forward) : ends[k], steps[k]};
      if (range.step < 0 && range.start < -extent) range.start = range.end = 0;  // Backwards from before the start.
      slices.push_back(range);
      kept.push_back(axis++);
    }
  }
  while (axis < x.rank()) kept.push_back(axis++);
  const Tensor sliced = slice(node.graph, x, slices);
  Shape shape;
  for (const int source : kept) shape.push_back(source < 0 ? Extent(1) : sliced.shape[source]);
  return {reshape(node.graph, sliced, shape)};
}

Values slice_node(Node& node) {
  const Tensor& x = node.input(0);
  const Shape begins = node.sizes(1), sizes = node.sizes(2);
  require(begins.size() == x.rank() && sizes.size() == x.rank(), "begin and size must cover the {} axes", x.rank());
  std::vector<Slice> slices;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Extent begin = begins[axis], size = sizes[axis], extent = x.shape[axis];
    require(begin >= 0 && size >= -1 && std::max(begin.least(), size.least()) <= extent.most() &&
                require_at_most(node.graph, begin + larger(size, 0), extent),
            "{} elements from {} do not fit an axis of {}", size, begin, extent);
    slices.push_back({axis, begin, size < 0 ? extent : begin + size});
  }
  return {slice(node.graph, x, slices)};
}

Values reverse(Node& node) {
  std::vector<Slice> slices;
  for (const int64_t axis : node.constant_integers(1)) slices.push_back({axis, far_end, -far_end, -1});
  return {slice(node.graph, node.input(0), slices)};
}

Values roll(Node& node) {
  const Tensor& x = node.input(0);
  const Shape shifts = node.constant_integers(1), axes = node.constant_integers(2);
  require(shifts.size() == axes.size(), "there are {} shifts for {} axes", shifts.size(), axes.size());
  return {view(node.graph, x, x.shape, [&](Indices i) {
    for (size_t k = 0; k < axes.size(); ++k) {
      const int axis = resolve_axis(axes[k], x.rank());
      require_bounded(shifts[k], "the shift");
      const Extent shift = x.shape[axis].varies() ? -shifts[k] : -shifts[k] % x.shape[axis];
      i[axis] = (i[axis] + shift) % x.shape[axis];
    }
    return i;
  })};
}

Values band_part(Node& node) {
  const Tensor& x = node.input(0);
  const int row = resolve_axis(-2, x.rank());
  const auto diagonals = [&](int position, int64_t all) {
    const int64_t count = node.constant_integer(position);
    return count < 0 ? all : std::min(count, all);
  };
  const int64_t lower = diagonals(1, x.shape[row].most()), upper = diagonals(2, x.shape[row + 1].most());
  return {node.graph.compute("band", x.shape, [&](const Indices& i) {
    return select(in_range(i[row + 1] - i[row] + lower, lower + upper + 1), load(x, i), real_constant(x.type, 0));
  })};
}

Values gather_node(Node& node) {
  const Value data =
      node.definition.op == "ResourceGather" ? variable_value(node) : Value(node.input(0), node.value(0).type);
  const Tensor& positions = node.input(1);
  int64_t batch_axes = node.integer("batch_dims", 0);
  if (batch_axes < 0) batch_axes += positions.rank();
  const int64_t axis = node.definition.op == "GatherV2" ? node.constant_integer(2) : batch_axes;
  return {{gather(node.graph, data.tensor, positions, axis, batch_axes, Negative::error), data.type}};
}

Values gather_nd_node(Node& node) {
  node.choice("bad_indices_policy", {"", "DEFAULT", "ERROR"});
  return {gather_nd(node.graph, node.input(0), node.input(1), 0, Negative::error)};
}

Values scatter(Node& node, const Tensor& x, int positions, Combine combine) {
  node.choice("bad_indices_policy", {"", "DEFAULT", "ERROR"});
  return {scatter_nd(node.graph, x, node.input(positions), node.input(positions + 1), combine, Negative::error)};
}

}  // namespace

Operators indexing_operators() {
  return {
      {"StridedSlice", strided_slice},
      {"Slice", slice_node},
      {"ReverseV2", reverse},
      {"Roll", roll},
      {"MatrixBandPart", band_part},
      {"Gather GatherV2 ResourceGather", gather_node},
      {"GatherNd", gather_nd_node},
      {"ScatterNd", [](Node& n) { return scatter(n, zeros(n.graph, n.input(1).type, n.sizes(2)), 0, Reducer::sum); }},
      {"TensorScatterUpdate", [](Node& n) { return scatter(n, n.input(0), 1, std::nullopt); }},
      {"TensorScatterAdd", [](Node& n) { return scatter(n, n.input(0), 1, Reducer::sum); }},
  };
}

}  // namespace nt::tensorflow
