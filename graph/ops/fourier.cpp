#include "graph/ops/fourier.hpp"

#include <cmath>
#include <complex>
#include <numbers>

#include "graph/ops/elementwise.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/movement.hpp"

namespace nt::ops {
namespace {

/// Up to here one product at full speed is quicker than two smaller ones with a pass between them.
constexpr int64_t longest_single_product = 128;

/// It is exact at quarter turns, so that the imaginary part of a real signal's last frequency is 0 and has no sign of
/// its own, from which a phase would come out as π or -π by chance.
std::complex<double> rotation(int64_t steps, int64_t length, double sign) {
  const double turns = static_cast<double>(steps % length) / static_cast<double>(length);
  const std::complex<double> value = std::polar(1.0, sign * 2 * std::numbers::pi * turns);
  return 4 * steps % length == 0 ? std::complex(std::round(value.real()), std::round(value.imag())) : value;
}

/// exp(sign × 2πi × j × k / length), as a matrix that multiplies the parts of a number: (j, part, k, part).
Tensor rotations(Graph& graph, DType type, const Shape& shape, int64_t length, double sign) {
  require_table(shape, "the matrix of a Fourier transform");
  Array table(type, shape);
  int64_t position = 0;
  for (int64_t j = 0; j < shape[0]; ++j) {
    for (int64_t given = 0; given < shape[1]; ++given) {
      for (int64_t k = 0; k < shape[2]; ++k) {
        const std::complex<double> value =
            rotation(j * k, length, sign) * (given == 0 ? 1 : std::complex<double>(0, 1));
        table.set_real(position++, value.real());
        table.set_real(position++, value.imag());
      }
    }
  }
  return graph.constant(table);
}

/// The largest factor that is no more than the square root.
int64_t middle_factor(int64_t length) {
  auto factor = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
  while (length % factor != 0) --factor;
  return factor;
}

/// x is (..., position, part). Gives the first `wanted` frequencies.
Tensor transform_rows(Graph& graph, const Tensor& x, int64_t wanted, double sign) {
  const int along = x.rank() - 2;
  const Shape outer = part(x.shape, 0, along);
  const int64_t length = x.shape[along], parts = x.shape.back();
  const int64_t columns = length <= longest_single_product ? 1 : middle_factor(length), rows = length / columns;
  if (columns == 1) {
    const Tensor matrix = rotations(graph, x.type, {length, parts, wanted, 2}, length, sign);
    const Tensor product = matmul(graph, reshape(graph, x, joined(outer, {length * parts})),
                                  reshape(graph, matrix, {length * parts, 2 * wanted}));
    return reshape(graph, product, joined(outer, {wanted, 2}));
  }
  // Cooley and Tukey's step. The signal is seen as a matrix, whose columns are transformed, rotated, and then
  // transformed across.
  const Tensor by_column = view(graph, x, joined(outer, {columns, rows, parts}), [&](const Indices& i) {
    return joined(part(i, 0, along), {i[along + 1] * columns + i[along], i.back()});
  });
  const Tensor inner = transform_rows(graph, by_column, rows, sign);
  const Tensor twiddles = rotations(graph, x.type, {columns, 2, rows, 2}, length, sign);
  const Tensor rotated = graph.compute("twiddle", joined(outer, {rows, columns, 2}), [&](const Indices& i) {
    const Index &row = i[along], &column = i[along + 1];
    const auto term = [&](int given) {
      return load(inner, joined(part(i, 0, along), {column, row, given})) *
             load(twiddles, {column, given, row, i.back()});
    };
    return term(0) + term(1);
  });
  return view(
      graph, transform_rows(graph, rotated, ceil_div(wanted, rows), sign), joined(outer, {wanted, 2}),
      [&](const Indices& i) { return joined(part(i, 0, along), {i[along] % rows, i[along] / rows, i.back()}); });
}

}  // namespace

Tensor fourier(Graph& graph, const Tensor& x, const Fourier& how) {
  require(is_float(x.type) && x.rank() >= 2 && (x.shape.back() == 1 || x.shape.back() == 2),
          "the signal must be floats whose last axis has 1 or 2 parts, not {} {}", to_string(x.type),
          to_string(x.shape));
  require(how.length > 0, "the length must be positive");
  require_table({how.length}, "a Fourier transform");
  const int along = x.rank() - 2;
  const int64_t half = how.length / 2 + 1;
  const Shape whole = with(x.shape, along, how.length);
  Tensor signal = view(graph, x, whole, [](const Indices& i) { return i; });
  if (!how.inverse) return transform_rows(graph, signal, how.one_sided ? half : how.length, -1);
  if (how.one_sided) {
    // Each missing frequency is the conjugate of its mirror image.
    signal = graph.compute("", whole, [&](const Indices& i) {
      const Expr mirrored = load(x, with(i, along, how.length - i[along]));
      return select(in_range(i[along], half), load(x, i), select(in_range(i.back(), 1), mirrored, -mirrored));
    });
  }
  const Tensor sums = transform_rows(graph, signal, how.length, 1);
  return graph.compute("scale", with(sums.shape, along + 1, how.one_sided ? 1 : 2),
                       [&](const Indices& i) { return load(sums, i) / static_cast<double>(how.length); });
}

}  // namespace nt::ops
