#include "opsched/measure/rounding.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numbers>
#include <unordered_map>

#include "graph/base/error.hpp"
#include "graph/expr/rewrite.hpp"
#include "opsched/measure/test_data.hpp"

namespace nt {
namespace {

/// Relative. Four units in float32's last place, which covers the maths functions too.
constexpr double operation_error = 0x1p-21;
/// A tie falls each way in about half of the runs, so it shows in this many with near certainty.
constexpr int most_runs = 48;
/// Positions are judged a few at a time, so that a wrong kernel is found out early.
constexpr size_t positions_at_once = 32;

/// Puts a small error into every result that float32 cannot hold exactly.
class Jitter {
 public:
  Jitter(std::mt19937& random, double product_error) : random_(random), product_error_(product_error) {}

  Task operator()(Task task) {
    for (Stage& stage : task.stages) stage.body = rewrite(stage.body, [&](const Expr& node) { return shaken(node); });
    return task;
  }

 private:
  Expr shaken(const Expr& node) {
    if (!is_float(node.type())) return node;
    if (node->op == Op::reduce && node->reducer == Reducer::sum) return shaken_sum(node);
    if (!is_arithmetic(node->op) && node->op != Op::reduce) return node;
    // The interpreter rounds only at a cast.
    const Expr rounded = cast(node.type(), cast(node.type() == DType::f32 ? DType::f64 : DType::f32, node));
    const Expr result = select(apply(Op::eq, {rounded, node}), node, with_error(node, node, operation_error));
    unshaken_[result] = node;
    return result;
  }

  /// A sum's error is in proportion to its terms, not to its result, and grows as the root of their number.
  Expr shaken_sum(const Expr& node) {
    const auto plain = unshaken_.find(node->args[0]);
    const Expr& term = plain == unshaken_.end() ? node->args[0] : plain->second;
    const auto terms = static_cast<double>(element_count(extents_of(node->axes)));
    const Expr sum = reduce(Reducer::sum, node->axes, term);
    const Expr size = reduce(Reducer::sum, node->axes, apply(Op::abs, {term}));
    const Expr is_finite = apply(Op::lt, {size, constant_like(sum, INFINITY)});
    return select(is_finite, with_error(sum, size, operation_error * (2 + std::sqrt(terms) / 4) + product_error_), sum);
  }

  /// The error lies within ± share × size. A fast wave of the value stands in for a random number for each element.
  Expr with_error(const Expr& value, const Expr& size, double share) {
    const double phase = std::uniform_real_distribution(0.0, 2 * std::numbers::pi)(random_);
    const Expr wave = apply(Op::sin, {value * constant_like(value, 1e5 * (1 + phase)) + constant_like(value, phase)});
    return value + size * wave * constant_like(value, share);
  }

  std::mt19937& random_;
  double product_error_;
  std::unordered_map<Expr, Expr, ExprHash> unshaken_;
};

double value_of_bits(DType type, uint64_t bits) {
  Array element(type, {1});
  std::memcpy(element.mutable_data(), &bits, byte_size(type));
  return element.real(0);
}

}  // namespace

void RoundingJudge::Results::add(double value) {
  ++runs;
  has_nan = has_nan || std::isnan(value);
  least = std::fmin(least, value);
  most = std::fmax(most, value);
}

bool RoundingJudge::Results::admit(double value, double allowance) const {
  if (std::isnan(value)) return has_nan;
  // An element that depends on many ties takes many values, and a few runs do not reach the extremes.
  const double spread = most - least, margin = allowance + (std::isfinite(spread) ? spread : 0);
  return (spread > 0 || has_nan) && value >= least - margin && value <= most + margin;
}

RoundingJudge::RoundingJudge(Task task, std::vector<Recipe> inputs, double product_error)
    : task_(std::move(task)), recipes_(std::move(inputs)), product_error_(product_error) {}

bool RoundingJudge::explains(const Mismatch& mismatch) {
  const std::scoped_lock lock(mutex_);
  const Tensor& output = task_.output();
  const auto is_explained = [&](const Difference& difference) {
    return std::ranges::all_of(std::array{difference.actual, difference.expected}, [&](uint64_t bits) {
      return results_[difference.position].admit(value_of_bits(output.type, bits), difference.allowance);
    });
  };
  std::vector<Array> inputs;
  for (;;) {
    std::vector<int64_t> open;
    for (const Difference& difference : mismatch.differences) {
      if (open.size() == positions_at_once || is_explained(difference)) continue;
      if (difference.position < 0 || difference.position >= element_count(output.shape)) return false;
      if (results_[difference.position].runs >= most_runs) return false;
      open.push_back(difference.position);
    }
    if (open.empty()) return true;
    if (inputs.empty()) inputs = generate_inputs(task_, recipes_);
    try {
      const Array values = interpret_at(Jitter(random_, product_error_)(task_), inputs, open);
      for (size_t i = 0; i < open.size(); ++i) results_[open[i]].add(values.real(static_cast<int64_t>(i)));
    } catch (const InputError&) {
      // The errors have moved an index out of range. The run counts, and shows nothing.
      for (const int64_t position : open) ++results_[position].runs;
    }
  }
}

}  // namespace nt
