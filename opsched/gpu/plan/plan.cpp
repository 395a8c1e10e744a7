#include "opsched/gpu/plan/plan.hpp"

#include <fmt/core.h>

#include "graph/expr/contraction.hpp"

namespace nt::gpu {

bool is_vector_access(const Tensor& tensor, const Indices& indices, const Var& lane) {
  if (lane.extent == 1 || (tensor.type != DType::f32 && tensor.type != DType::f16)) return false;
  const Index address = flatten(indices, tensor.shape);
  if (address.stride(lane) != 1 || (address - lane) % lane.extent != 0) return false;
  for (size_t d = 0; d < indices.size(); ++d) {
    if (indices[d].within(tensor.shape[d]) || !indices[d].uses(lane)) continue;
    if (tensor.shape[d] % lane.extent != 0 || (indices[d] / lane.extent).uses(lane)) return false;
  }
  return true;
}

Expr tiled_reduction(const Expr& body) {
  const Expr reduction = sole_reduction(body);
  return reduction && reduction->axes.size() == 1 ? reduction : Expr();
}

Indices split_position(const Index& position, const Shape& shape) {
  if (varies(shape)) {
    // Dividing by one extent after another leaves the fixed ones for the compiler to simplify.
    Indices indices(shape.size(), position);
    for (size_t d = shape.size() - 1; d > 0; --d) {
      indices[d - 1] = indices[d] / shape[d];
      indices[d] = indices[d] % shape[d];
    }
    return indices;
  }
  Indices indices = unflatten(position, shape);
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] == 1 && d + 1 < shape.size()) continue;
    indices[d] = position / strides_of(shape)[d];
    break;
  }
  return indices;
}

std::string describe_tiling(const Plan&, const StagePlan& stage, Printer&) {
  std::string text =
      fmt::format("  {}blocks of {} threads", stage.place ? "kept in shared memory; " : "", stage.threads());
  if (stage.block_rows > 0) text += fmt::format(" and {} whole rows", stage.block_rows);
  if (const PointTiling* points = stage.points()) {
    return text + fmt::format("; teams of {} take {} rows, with {} lanes along the {}\n", points->team, points->rows,
                              points->lanes, points->along_terms ? "terms" : "columns");
  }
  const ProductTiling& product = *stage.product();
  const auto& [left, right] = product.sides;
  text += fmt::format("; {}x{} points, as {}x{} ", product.span(0), product.span(1), left.threads, right.threads);
  text +=
      product.uses_tensor_cores()
          ? fmt::format("warps of {}x{} {} fragments", left.tile, right.tile, precision_names[product.precision].name)
          : fmt::format("threads of {}x{}, {} of a warp in a row", left.tile, right.tile, product.warp_columns);
  return text + fmt::format("; {} slices {} deep, in {} buffers\n", product.slices, product.depth, product.buffers);
}

}  // namespace nt::gpu
