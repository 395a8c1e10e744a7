#include "opsched/plan/winograd_transforms.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/base/error.hpp"

namespace nt {
namespace {

/// The finite points; infinity is the last of every set. Pairs ±p halve the transforms' work, magnitudes on both
/// sides of 1 keep the error low, and all are exact in binary.
std::vector<double> finite_points(int count) {
  switch (count) {
    case 2: return {0, 1};
    case 3: return {0, 1, -1};
    case 4: return {0, 1, -1, 2};
    case 5: return {0, 0.625, -0.625, 1.5, -1.5};
    case 6: return {0, 1, -1, 0.5, -0.5, 2};
    case 7: return {0, 1, -1, 0.5, -0.5, 2, -2};
    default: throw InternalError("no interpolation points of that number");
  }
}

/// The coefficients, lowest first, of the product of (x - p) over the points, leaving one out.
std::vector<double> vanishing_polynomial(const std::vector<double>& points, size_t skipped) {
  std::vector<double> coefficients(points.size() + 1);
  coefficients[0] = 1;
  for (size_t i = 0; i < points.size(); ++i) {
    if (i == skipped) continue;
    for (size_t k = points.size(); k > 0; --k) coefficients[k] = coefficients[k - 1] - points[i] * coefficients[k];
    coefficients[0] *= -points[i];
  }
  return coefficients;
}

struct Scaled {
  double factor;
  Expr value;
};

/// The sum as a factor times an expression in which the last value stands unscaled, which saves a multiplication and
/// makes sums that differ only by a factor the same expression.
Scaled combine(const std::vector<Scaled>& terms) {
  const auto unit = std::ranges::find(terms, 1.0, &Scaled::factor);
  const Scaled& base = unit == terms.end() ? terms.back() : *unit;
  Expr total = base.value;
  for (const Scaled& term : terms) {
    if (&term == &base) continue;
    const double ratio = term.factor / base.factor;
    total = ratio == 1    ? total + term.value
            : ratio == -1 ? total - term.value
                          : apply(Op::fma, {term.value, constant_like(total, ratio), total});
  }
  return {base.factor, total};
}

Expr row_times(const Matrix& matrix, const std::vector<double>& row, const std::vector<Expr>& values) {
  const auto mirrored = [&](size_t j) {
    return j + 1 < row.size() && row[j] != 0 && std::ranges::all_of(matrix, [&](const auto& other) {
             return std::fabs(other[j]) == std::fabs(other[j + 1]);
           });
  };
  // In the output transform, columns of ±p mirror each other; in the input transform, rows do, in their odd or even
  // half.
  const bool is_square = matrix.size() == row.size();
  std::array<std::vector<Scaled>, 2> halves;
  for (size_t j = 0; j < row.size(); ++j) {
    if (!is_square && mirrored(j)) {
      halves[0].push_back({row[j], row[j] == row[j + 1] ? values[j] + values[j + 1] : values[j] - values[j + 1]});
      ++j;
    } else if (row[j] != 0) {
      halves[is_square ? j % 2 : 0].push_back({row[j], values[j]});
    }
  }
  std::vector<Scaled> sums;
  for (std::vector<Scaled>& half : halves) {
    if (half.empty()) continue;
    const double scale = is_square ? half.back().factor : 1;
    for (Scaled& term : half) term.factor /= scale;
    sums.push_back(combine(half));
    sums.back().factor *= scale;
  }
  const auto [factor, total] = combine(sums);
  return total * constant_like(total, factor);
}

WinogradTransforms of_unit_stride(int outputs, int taps) {
  if (taps == 1) {
    Matrix identity(outputs, std::vector<double>(outputs));
    for (int i = 0; i < outputs; ++i) identity[i][i] = 1;
    return {identity, Matrix(outputs, {1}), identity};
  }
  const std::vector<double> points = finite_points(outputs + taps - 2);
  const size_t infinity = points.size();
  WinogradTransforms result{.filter = Matrix(infinity + 1, std::vector<double>(taps)),
                            .output = Matrix(outputs, std::vector<double>(infinity + 1))};
  for (size_t i = 0; i < infinity; ++i) {
    double scale = 1;
    for (size_t other = 0; other < infinity; ++other) scale *= other == i ? 1 : points[i] - points[other];
    for (int k = 0; k < taps; ++k) result.filter[i][k] = std::pow(points[i], k) / scale;
    for (int k = 0; k < outputs; ++k) result.output[k][i] = std::pow(points[i], k);
  }
  result.filter.back().back() = 1;
  result.output.back().back() = 1;
  for (size_t i = 0; i <= infinity; ++i) result.input.push_back(vanishing_polynomial(points, i));
  return result;
}

}  // namespace

WinogradTransforms winograd_transforms(int outputs, int taps, int stride) {
  WinogradTransforms result{.output = Matrix(outputs)};
  for (int phase = 0; phase < stride; ++phase) {
    const auto spread = [&](const Matrix& rows, int width, Matrix& into) {
      for (const std::vector<double>& row : rows) {
        into.emplace_back(width);
        for (size_t i = 0; i < row.size(); ++i) into.back()[i * stride + phase] = row[i];
      }
    };
    const WinogradTransforms own = of_unit_stride(outputs, static_cast<int>(ceil_div(taps - phase, stride)));
    spread(own.input, (outputs - 1) * stride + taps, result.input);
    spread(own.filter, taps, result.filter);
    for (int i = 0; i < outputs; ++i) std::ranges::copy(own.output[i], std::back_inserter(result.output[i]));
  }
  return result;
}

Expr choose(const Index& selector, const std::vector<Expr>& cases) {
  Expr chosen = cases.back();
  for (int64_t i = std::ssize(cases) - 2; i >= 0; --i) chosen = select(in_range(selector - i, 1), cases[i], chosen);
  return chosen;
}

Expr transform(const Matrix& matrix, const std::vector<Expr>& values, const Index& row) {
  std::vector<Expr> rows;
  for (const std::vector<double>& coefficients : matrix) rows.push_back(row_times(matrix, coefficients, values));
  return choose(row, rows);
}

Expr matrix_entry(const Matrix& matrix, const Index& row, const Index& column) {
  std::vector<Expr> rows;
  for (const std::vector<double>& coefficients : matrix) {
    std::vector<Expr> entries;
    for (const double value : coefficients) entries.push_back(real_constant(DType::f32, value));
    rows.push_back(choose(column, entries));
  }
  return choose(row, rows);
}

}  // namespace nt
