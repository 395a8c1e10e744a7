#include "graph/ops/window.hpp"

#include <algorithm>

namespace nt::ops {
namespace {

std::string collapsed(const Shape& values) {
  return values == Shape(values.size(), values[0]) ? to_string(values[0]) : to_string(values);
}

}  // namespace

Window Window::of(const Shape& kernel, int64_t stride) {
  const size_t rank = kernel.size();
  return {kernel, Shape(rank, stride), Shape(rank, 1), Shape(rank, 0), Shape(rank, 0)};
}

void Window::check(const Shape& input) const {
  require(rank() > 0 && input.size() == rank() + 2, "a kernel of {} dimensions does not fit an input of shape {}",
          rank(), to_string(input));
  for (const Shape* values : {&strides, &dilations, &before, &after}) {
    require(values->size() == rank(), "strides, dilations and padding must cover the kernel's {} dimensions", rank());
  }
  for (int axis = 0; axis < rank(); ++axis) {
    require(kernel[axis] > 0 && strides[axis] > 0 && dilations[axis] > 0,
            "kernel sizes, strides and dilations must be positive");
    checked_product(kernel[axis], dilations[axis]);
    checked_product(std::max<int64_t>(input[axis + 2].most(), 1), strides[axis]);
    require_bounded(before[axis], "the padding");
    require_bounded(after[axis], "the padding");
  }
}

void Window::pad_evenly(int axis, const Extent& total, bool odd_before) {
  before[axis] = odd_before ? ceil_div(total, 2) : total / 2;
  after[axis] = total - before[axis];
}

void Window::pad_same(const Shape& input, bool odd_before) {
  check(input);
  for (int axis = 0; axis < rank(); ++axis) {
    const Extent extent = input[axis + 2];
    const Extent needed = (ceil_div(extent, strides[axis]) - 1) * strides[axis] + span(axis);
    pad_evenly(axis, larger(0, needed - extent), odd_before);
  }
}

Shape Window::positions(Graph& graph, const Shape& input) const {
  check(input);
  Shape extents;
  for (int axis = 0; axis < rank(); ++axis) {
    const Extent end = before[axis] + input[axis + 2];
    const Extent room = end + after[axis] - span(axis);
    Extent last = room / strides[axis];
    if (ceil_mode)
      last =
          larger(ceil_div(room, strides[axis]) - 1, smaller(ceil_div(room, strides[axis]), (end - 1) / strides[axis]));
    // The user can make a range start higher, but has no say in a count, and a branch may be meant for some sizes only.
    require(graph.is_counted(last) || (last.varies() && graph.control.region != 0) ? require_at_most(graph, -1, last)
                                                                                   : last >= 0,
            "the window {} is larger than the padded input {}", describe(), to_string(input));
    extents.push_back(larger(last + 1, 0));
  }
  return extents;
}

Indices Window::source(Indices output, const Indices& tap) const {
  for (int axis = 0; axis < rank(); ++axis) {
    output[axis + 2] = output[axis + 2] * strides[axis] + tap[axis] * dilations[axis] - before[axis];
  }
  return output;
}

std::string Window::describe() const {
  std::string text = to_string(kernel);
  if (strides != Shape(rank(), 1)) text += "/" + collapsed(strides);
  if (dilations != Shape(rank(), 1)) text += " dilated " + collapsed(dilations);
  return text;
}

}  // namespace nt::ops
