#include "opsched/measure/test_data.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "graph/expr/narrow.hpp"
#include "graph/expr/rewrite.hpp"
#include "opsched/measure/saturation.hpp"

namespace nt {
namespace {

constexpr int64_t sample_count = 512, fewest_samples = 8;
/// Floats are 8 to 64 sixty-fourths: never near zero, and exact even in bfloat16.
constexpr int64_t least_mantissa = 8, most_mantissa = 64;
constexpr int unit_exponent = -6;
/// Weights are scaled down by at most this power of two, which keeps them normal in float16.
constexpr int most_weight_shift = 8;
/// The largest of more floats than this would nearly always be `most_mantissa`, whichever of them a kernel looked at.
constexpr int64_t few_rivals = 32;
/// So such floats get this many more bits, unless they are summed too.
constexpr int rival_bits = 14;
/// Fits every integer type.
constexpr int64_t most_integer = 100;

/// How a task uses one tensor's values.
struct Use {
  bool positive = false;
  bool as_mask = false;
  int64_t index_extent = 0;   ///< The least that it indexes; 0 if it is no index.
  int64_t summed = 1;         ///< The most terms of a reduction that loads it.
  bool only_compared = true;  ///< Each such reduction is a maximum or a minimum.

  /// Whether any value of the type will do.
  bool is_free() const { return !positive && !as_mask && index_extent == 0; }
};

class UseAnalysis {
 public:
  explicit UseAnalysis(const Task& task) : uses_(task.inputs.size() + task.stages.size()) {
    // Consumers come first, so that what they need of a stage is passed on to its operands.
    for (auto stage = task.stages.rbegin(); stage != task.stages.rend(); ++stage) {
      const Use needed = uses_[stage->tensor.id];
      if (needed.positive) need_positive(stage->body);
      if (needed.index_extent > 0) need_index(stage->body, needed.index_extent);
      visit(stage->body, [&](const Expr& node) { return see(node), true; });
    }
  }

  const Use& operator[](size_t id) const { return uses_[id]; }

 private:
  void see(const Expr& node) {
    const Op op = node->op;
    if (op == Op::sqrt || op == Op::log) need_positive(node->args[0]);
    if (op == Op::pow && !is_whole_constant(node->args[1])) need_positive(node->args[0]);
    if (op == Op::div || op == Op::rem) need_positive(node->args[1]);
    if (op == Op::cast && node->args[0]->op == Op::load && !is_integer(node.type()) &&
        byte_size(node->args[0].type()) > 1) {
      uses_[node->args[0]->tensor.id].as_mask = true;
    }
    for (const Index& index : node->indices) see_lookups(index);
    if (op != Op::reduce) return;
    const int64_t terms = element_count(extents_of(node->axes));
    for (const Expr& load : find_all(node, Op::load)) {
      Use& use = uses_[load->tensor.id];
      use.summed = std::max(use.summed, terms);
      use.only_compared = use.only_compared && (node->reducer == Reducer::max || node->reducer == Reducer::min);
    }
  }

  static bool is_whole_constant(const Expr& expr) {
    return expr->op == Op::constant && expr->real == std::trunc(expr->real);
  }

  void see_lookups(const Index& index) {
    for (const Term& term : index.terms()) {
      if (!term.compound) continue;
      if (term.compound->kind == Compound::Kind::lookup) {
        need_index(*term.compound->value, term.compound->divisor);
      } else {
        see_lookups(term.compound->operand);
      }
    }
  }

  void need_positive(const Expr& expr) {
    visit(expr, [&](const Expr& node) {
      if (node->op == Op::load) uses_[node->tensor.id].positive = true;
      const bool is_square = node->op == Op::mul && node->args[0] == node->args[1];
      return node->op != Op::load && node->op != Op::exp && node->op != Op::abs && !is_square;
    });
  }

  void need_index(const Expr& expr, int64_t extent) {
    visit(expr, [&](const Expr& node) {
      if (node->op != Op::load) return true;
      int64_t& least = uses_[node->tensor.id].index_extent;
      least = least == 0 ? extent : std::min(least, extent);
      return false;
    });
  }

  std::vector<Use> uses_;
};

void choose_floats(const TaskInput& input, const Use& use, Recipe& recipe) {
  // A sum of n terms of either sign grows as the root of n.
  const int shift = input.constant ? (static_cast<int>(std::bit_width(static_cast<uint64_t>(use.summed))) - 1) / 2 : 0;
  recipe.least = least_mantissa;
  recipe.most = most_mantissa;
  recipe.exponent = unit_exponent - std::min(shift, most_weight_shift);
  recipe.either_sign = !use.positive && use.index_extent == 0;
  if (use.only_compared && use.summed > few_rivals && !is_half(input.tensor.type)) {
    recipe.least <<= rival_bits;
    recipe.most <<= rival_bits;
    recipe.exponent -= rival_bits;
  }
}

void choose_integers(DType type, const Use& use, bool least_indices, Recipe& recipe) {
  if (is_byte(type) && use.is_free()) {
    recipe.least = range_of(type).min;
    recipe.most = range_of(type).max;
    return;
  }
  recipe.least = use.positive ? 1 : 0;
  recipe.most = type == DType::boolean || use.as_mask ? 1 : most_integer;
  if (use.index_extent > 0 && type != DType::boolean) {
    const int64_t type_limit = int64_t{1} << std::min(8 * byte_size(type) - 1, 62);
    recipe.most = least_indices ? 0 : std::min(use.index_extent, type_limit) - 1;
  }
  recipe.most = std::max(recipe.most, recipe.least);
}

}  // namespace

int32_t type_code(DType type) { return runtime::find_element_type(to_string(type))->code; }

std::vector<Recipe> input_recipes(const Task& task, bool least_indices) {
  const UseAnalysis uses(task);
  std::vector<Recipe> recipes;
  std::vector<bool> adjustable;
  for (size_t id = 0; id < task.inputs.size(); ++id) {
    const Tensor& tensor = task.inputs[id].tensor;
    Recipe& recipe = recipes.emplace_back(Recipe{type_code(tensor.type), element_count(tensor.shape), id});
    if (is_float(tensor.type)) {
      choose_floats(task.inputs[id], uses[id], recipe);
      if (least_indices && uses[id].index_extent > 0) recipe.least = recipe.most = 0;
    } else {
      choose_integers(tensor.type, uses[id], least_indices, recipe);
    }
    adjustable.push_back(is_float(tensor.type) ? uses[id].index_extent == 0
                                               : is_integer(tensor.type) && uses[id].is_free());
  }
  avoid_saturation(task, adjustable, recipes);
  return recipes;
}

void lay_out_inputs(const Task& task, std::vector<Recipe>& recipes) {
  for (size_t id = 0; id < task.inputs.size(); ++id) {
    const Shape& shape = task.inputs[id].tensor.shape;
    if (varies(shape)) recipes[id].layout = {Resizer::typical()(shape), strides_of(shape)};
    if (!task.inputs[id].holds_sizes) continue;
    recipes[id].given.resize(recipes[id].count);
    for (const Dimension& dimension : dimensions_of(task)) recipes[id].given.at(dimension.slot) = dimension.typical;
  }
}

Layout output_layout(const Task& task) {
  const Shape& shape = task.output().shape;
  if (!task.placement) return varies(shape) ? Layout{Resizer::typical()(shape), strides_of(shape)} : Layout();
  const Index position = flatten(task.placement->at, task.placement->shape);
  Layout layout{Resizer::typical()(shape), {}, position.lowest().typical()};
  for (const Var& axis : task.stages.back().axes) layout.strides.push_back(position.stride(axis).value());
  return layout;
}

std::vector<bool> replaceable_weights(const Task& task) {
  const UseAnalysis uses(task);
  std::vector<bool> replaceable;
  for (size_t id = 0; id < task.inputs.size(); ++id) {
    // The pool's floats are harmless as bytes, and as halves they are zeros and normal numbers.
    const DType type = task.inputs[id].tensor.type;
    const bool suits_pool = type == DType::f32 || is_half(type) || is_byte(type);
    replaceable.push_back(task.inputs[id].constant && suits_pool && !uses[id].positive && uses[id].index_extent == 0);
  }
  return replaceable;
}

std::vector<Array> generate_inputs(const Task& task, const std::vector<Recipe>& recipes) {
  std::vector<Array> arrays;
  for (size_t id = 0; id < recipes.size(); ++id) {
    generate(recipes[id],
             arrays.emplace_back(task.inputs[id].tensor.type, task.inputs[id].tensor.shape).mutable_data());
  }
  return arrays;
}

std::vector<int64_t> sample_positions(const Shape& shape) {
  const int64_t count = element_count(shape);
  if (count <= sample_count) {
    std::vector<int64_t> all(count);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  std::mt19937_64 random;
  std::set<int64_t> positions{0, count - 1};
  for (int64_t sample = 0; sample < sample_count; ++sample) {
    int64_t position = 0;
    for (const int64_t extent : shape) {
      // Tails and padding go wrong at the ends of an axis, so half of all coordinates are there.
      const int64_t choices[] = {0, extent - 1, static_cast<int64_t>(random() % extent)};
      position = position * extent + choices[std::min<uint64_t>(random() % 4, 2)];
    }
    positions.insert(position);
  }
  return {positions.begin(), positions.end()};
}

Samples interpret_samples(const Task& task, const std::vector<Array>& inputs, std::chrono::duration<double> budget) {
  const std::vector<int64_t> all = sample_positions(task.output().shape);
  const auto take = [&](int64_t count) {
    Samples samples;
    for (int64_t i = 0; i < count; ++i)
      samples.positions.push_back(all[i * (std::ssize(all) - 1) / std::max<int64_t>(count - 1, 1)]);
    const Array values = interpret_at(task, inputs, samples.positions);
    samples.values.assign(reinterpret_cast<const char*>(values.data()), values.byte_count());
    return samples;
  };
  // Stages may share work between samples or not, so only trying tells their cost.
  const auto start = std::chrono::steady_clock::now();
  for (int64_t count = std::min(fewest_samples, std::ssize(all));;) {
    Samples samples = take(count);
    const double times = budget / (std::chrono::steady_clock::now() - start);
    if (count == std::ssize(all) || times < 2) return samples;
    count = static_cast<int64_t>(std::min(static_cast<double>(count) * times, static_cast<double>(all.size())));
  }
}

}  // namespace nt
