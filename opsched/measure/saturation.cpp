#include "opsched/measure/saturation.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "graph/expr/narrow.hpp"
#include "graph/expr/rewrite.hpp"
#include "opsched/measure/moments.hpp"

namespace nt {
namespace {

/// A range should be this many standard deviations wide at least, so that about one value in a hundred saturates.
constexpr double least_deviations = 5;
/// And at most this many of the deviation that run-time inputs cause, which for a byte is then ten steps.
constexpr double most_live_deviations = 24;
/// A bias or the like is grown until its deviation is about this share of the range, so that a wrong one shows.
constexpr double offset_share = 1.0 / 32;
/// A wider type need not spread over more steps than a byte does.
constexpr double byte_steps = 255;
/// Floats within this on either side of zero saturate no activation, and fit every type.
constexpr double moderate_float = 8;
/// A change must bring the values nearer to their aim by this many powers of two.
constexpr double least_gain = 0.02;
/// Exponents of a recipe that keep its values normal in float16, and their products normal in float32.
constexpr Range half_exponents{-17, 9}, float_exponents{-50, 30};
/// An integer offset stays exact in float32.
constexpr int64_t most_offset = 1 << 22;

/// A value that should lie between two ends.
struct Aim {
  Expr value;
  double low = 0, high = 0;
  Expr zero;                  ///< If there is one, it is added to the value first.
  bool only_bounded = false;  ///< It need not fill the range, and is not worth narrowing an integer for.
};

bool is_finite_literal(const Expr& expr) {
  return expr->op == Op::constant && is_float(expr.type()) && std::isfinite(expr->real);
}

/// The value inside any clamps by literals, with their ends.
Aim inside_clamps(Expr value) {
  Aim aim{.low = -INFINITY, .high = INFINITY};
  for (;;) {
    const std::vector<Expr>& args = value->args;
    if (value->op == Op::select && is_finite_literal(args[2]) && value == not_below(args[1], args[2])) {
      aim.low = std::max(aim.low, args[2]->real);
      value = Expr(args[1]);
    } else if ((value->op == Op::min || value->op == Op::max) && std::ranges::any_of(args, is_finite_literal)) {
      const int end = is_finite_literal(args[1]) ? 1 : 0;
      if (value->op == Op::max) aim.low = std::max(aim.low, args[end]->real);
      if (value->op == Op::min) aim.high = std::min(aim.high, args[end]->real);
      value = Expr(args[1 - end]);
    } else {
      aim.value = value;
      return aim;
    }
  }
}

bool has_both_ends(const Aim& aim) { return std::isfinite(aim.high - aim.low) && aim.high > aim.low; }

bool has_node(const Task& task, const std::function<bool(const Expr&)>& is_wanted) {
  bool found = false;
  for (const Stage& stage : task.stages) {
    visit(stage.body, [&](const Expr& node) {
      found = found || is_wanted(node);
      return !found;
    });
  }
  return found;
}

bool is_quantising(const Expr& node) {
  return match_quantised(node) || (node->op == Op::round && has_both_ends(inside_clamps(node->args[0])));
}

bool is_sum_of_bytes(const Expr& node) {
  return node->op == Op::reduce && node->reducer == Reducer::sum &&
         std::ranges::any_of(find_all(node, Op::load), [](const Expr& load) { return is_byte(load.type()); });
}

/// Inner values come before those that are computed from them.
std::vector<Aim> aims_of(const Task& task) {
  std::vector<Aim> aims;
  const auto bound = [&](const Expr& value) { aims.push_back({value, -moderate_float, moderate_float, {}, true}); };
  const bool sums_bytes = has_node(task, is_sum_of_bytes);
  if (!sums_bytes && !has_node(task, is_quantising)) return aims;
  for (const Stage& stage : task.stages) {
    rewrite(stage.body, [&](const Expr& node) {
      if (const auto parts = match_quantised(node)) {
        const Range range = range_of(node.type());
        aims.push_back({inside_clamps(parts->steps).value, static_cast<double>(range.min),
                        static_cast<double>(range.max), parts->zero});
      } else if (const Aim clamped = inside_clamps(node); has_both_ends(clamped)) {
        aims.push_back(clamped);
      } else if (sums_bytes && (node->op == Op::exp || node->op == Op::erf || node->op == Op::tanh)) {
        bound(node->args[0]);
      }
      return node;
    });
  }
  if (sums_bytes && is_float(task.output().type)) bound(task.stages.back().body);
  return aims;
}

/// By how many powers of two the value is too wide, too far out or too narrow.
double miss_of(const Aim& aim, MomentEstimate& estimate) {
  const auto excess = [](double ratio) { return ratio > 1 && std::isfinite(ratio) ? std::log2(ratio) : 0; };
  const Moments value = estimate(aim.value);
  const double width = aim.high - aim.low, mean = value.mean + (aim.zero ? estimate(aim.zero).mean : 0);
  const double too_wide = std::max(excess(least_deviations * std::sqrt(value.variance()) / width),
                                   excess(std::abs(2 * mean - aim.low - aim.high) / width));
  if (aim.only_bounded) return too_wide;
  // A value of little variance, such as an average, saturates everywhere as soon as its mean is outside.
  const double outside = std::max(mean - aim.high, aim.low - mean);
  const double too_far = excess(2 * outside / std::max(std::sqrt(value.variance()), width / byte_steps));
  // Saturating hides more than a narrow spread does, so it counts double.
  return 2 * (too_wide + too_far) + excess(std::min(width, byte_steps) / most_live_deviations / std::sqrt(value.live));
}

/// Coordinate descent on the estimated misses.
class RecipeFitter {
 public:
  RecipeFitter(const Task& task, const std::vector<bool>& adjustable, std::vector<Recipe>& recipes)
      : task_(task), adjustable_(adjustable), recipes_(recipes) {}

  /// Fits the last of the aims, at no greater loss to the others. Floats change first, since integers test the most
  /// at their extremes. Run-time integers change last, and only for a miss that would spoil the check.
  void fit(std::span<const Aim> aims) {
    const auto is_real = [](const TaskInput& input) { return is_float(input.tensor.type); };
    const auto is_real_constant = [&](const TaskInput& input) { return input.constant && is_real(input); };
    const auto is_constant = [](const TaskInput& input) { return input.constant; };
    const auto is_any = [](const TaskInput&) { return true; };
    for (bool changed = true; changed;) {
      changed = improve(aims, is_real_constant) || improve(aims, is_real);
      if (changed || aims.back().only_bounded) continue;
      changed = improve(aims, is_constant) || (total_miss(aims.last(1)) > tolerable_miss && improve(aims, is_any));
    }
  }

  /// Grows a constant that is only added to a value, such as a bias, until it counts for some steps.
  void grow_offset(std::span<const Aim> aims, size_t id) {
    if (!adjustable_[id] || !task_.inputs[id].constant || is_byte(type_of(id))) return;
    while (const std::optional<Recipe> larger = doubled(id)) {
      std::vector<Recipe> changed = recipes_;
      changed[id] = *larger;
      MomentEstimate before(task_, recipes_), after(task_, changed);
      const auto first = std::ranges::find_if(aims, [&](const Aim& aim) {
        return before(aim.value).mean != after(aim.value).mean || before(aim.value).fixed != after(aim.value).fixed;
      });
      if (first == aims.end() || first->only_bounded) return;
      const Moments was = before(first->value), is = after(first->value);
      const double room = offset_share * std::min(first->high - first->low, byte_steps);
      const bool is_faint = std::abs(is.mean - was.mean) < room / 2 && is.fixed - was.fixed < room * room;
      if (is.live != was.live || !is_faint) return;
      recipes_[id] = *larger;
    }
  }

 private:
  /// A byte at its full range is a little too wide for another byte, and misses by about 1.
  static constexpr double tolerable_miss = 1.25;

  DType type_of(size_t id) const { return task_.inputs[id].tensor.type; }

  double total_miss(std::span<const Aim> aims) const {
    MomentEstimate estimate(task_, recipes_);
    double total = 0;
    for (const Aim& aim : aims) total += miss_of(aim, estimate);
    return total;
  }

  /// Makes the best change to one of the chosen inputs, if any is a gain.
  bool improve(std::span<const Aim> aims, const std::function<bool(const TaskInput&)>& is_chosen) {
    double least = total_miss(aims) - least_gain;
    std::optional<std::pair<size_t, Recipe>> best;
    for (size_t id = 0; id < recipes_.size() && least > 0; ++id) {
      if (!adjustable_[id] || !is_chosen(task_.inputs[id])) continue;
      const Recipe present = recipes_[id];
      for (const Recipe& other : alternatives(id)) {
        recipes_[id] = other;
        if (const double miss = total_miss(aims); miss < least) {
          least = miss;
          best = {id, other};
        }
      }
      recipes_[id] = present;
    }
    if (best) recipes_[best->first] = best->second;
    return best.has_value();
  }

  std::optional<Recipe> shifted(size_t id, int by) const {
    const Range allowed = is_half(type_of(id)) ? half_exponents : float_exponents;
    Recipe recipe = recipes_[id];
    recipe.exponent += by;
    return recipe.exponent >= allowed.min && recipe.exponent <= allowed.max ? std::optional(recipe) : std::nullopt;
  }

  std::optional<Recipe> doubled(size_t id) const {
    if (is_float(type_of(id))) return shifted(id, 1);
    Recipe recipe = recipes_[id];
    recipe.most *= 2;
    if (is_signed_integer(type_of(id))) recipe.least = -recipe.most;
    return byte_size(type_of(id)) >= 4 && recipe.most <= most_offset ? std::optional(recipe) : std::nullopt;
  }

  /// A float is halved or doubled. An integer's range is halved towards its middle or towards its low end, as the
  /// zero point that the task subtracts may lie at either.
  std::vector<Recipe> alternatives(size_t id) const {
    std::vector<Recipe> found;
    const Recipe& present = recipes_[id];
    if (is_float(type_of(id))) {
      for (const int by : {-1, 1}) {
        if (const auto recipe = shifted(id, by)) found.push_back(*recipe);
      }
    } else if (const int64_t reach = (present.most - present.least) / 4; reach > 0) {
      for (const int64_t middle : {(present.least + present.most + 1) / 2, present.least + reach}) {
        Recipe& recipe = found.emplace_back(present);
        recipe.least = middle - reach;
        recipe.most = middle + reach;
      }
    }
    return found;
  }

  const Task& task_;
  const std::vector<bool>& adjustable_;
  std::vector<Recipe>& recipes_;
};

}  // namespace

void avoid_saturation(const Task& task, const std::vector<bool>& adjustable, std::vector<Recipe>& recipes) {
  const std::vector<Aim> aims = aims_of(task);
  if (aims.empty()) return;
  RecipeFitter fitter(task, adjustable, recipes);
  for (size_t count = 1; count <= aims.size(); ++count) fitter.fit(std::span(aims).first(count));
  for (size_t id = 0; id < recipes.size(); ++id) fitter.grow_offset(aims, id);
}

}  // namespace nt
