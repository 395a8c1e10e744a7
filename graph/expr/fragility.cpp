#include "graph/expr/fragility.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "graph/expr/arithmetic.hpp"
#include "graph/expr/bounds.hpp"
#include "graph/expr/contraction.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/expr/seams.hpp"

namespace nt {
namespace {

/// A root, a logarithm or a divisor that stays this far from zero magnifies a rounding error too little to matter. The
/// 1 in a sigmoid's divisor keeps it away, and an epsilon does not.
constexpr double safe_distance = 1.0 / 16;
/// The most element-wise stages between a normalisation's input and its sum, or between its sum and its result.
constexpr int normalisation_depth = 6;

/// What a value is computed from.
enum class Source : uint8_t {
  constants,
  statistics,  ///< Sums that a normalisation divides by, such as a variance.
  data,
};

Source joint_source(Source a, Source b) { return a == Source::data || b == Source::constants ? a : b; }

struct ValueFacts {
  Bounds bounds;
  Source source = Source::constants;
  bool has_pole = false;  ///< A divisor near zero can make it huge, so it magnifies the errors of what it multiplies.
};

/// What some values of a stage are computed from, as far as fragility is passed on.
struct Origins {
  std::vector<int> tensors;
  bool own_sum = false;
};

bool is_sum(const Expr& node) { return node->op == Op::reduce && node->reducer == Reducer::sum; }

/// Tests for NaN and for infinity are no steps.
bool is_step(const Expr& node) {
  switch (node->op) {
    case Op::floor:
    case Op::ceil:
    case Op::round:
    case Op::rem:
    case Op::bitcast: return true;
    case Op::cast: return !is_float(node.type());
    case Op::reduce: return gives_position(node->reducer);
    default:
      return is_comparison(node->op) && !(node->args[0] == node->args[1]) &&
             std::ranges::none_of(node->args, [](const Expr& arg) { return std::isinf(arg->real); });
  }
}

/// The stages of a graph, with the ways between them.
class StageMap {
 public:
  explicit StageMap(const std::vector<const Stage*>& stages) {
    for (const Stage* stage : stages) {
      const int id = stage->tensor.id;
      nodes_[id].reduces = has_reduction(stage->body);
      nodes_[id].size = capacity_of(stage->tensor.shape);
      for (const Expr& load : find_all(stage->body, Op::load)) {
        nodes_[id].producers.push_back(load->tensor.id);
        nodes_[load->tensor.id].readers.push_back(id);
        nodes_[load->tensor.id].size = capacity_of(load->tensor.shape);
      }
    }
  }

  /// Whether the stage's result is spread over the larger tensor that it was computed from.
  bool returns_to_its_input(int id) const {
    const int64_t size = nodes_.at(id).size;
    const std::set<int> inputs = near(id, &Node::producers);
    const auto is_input = [&](int other) { return nodes_.at(other).size > size && inputs.contains(other); };
    return std::ranges::any_of(near(id, &Node::readers), [&](int reader) {
      return nodes_.at(reader).size > size && std::ranges::any_of(near(reader, &Node::producers), is_input);
    });
  }

 private:
  struct Node {
    int64_t size = 0;
    bool reduces = false;
    std::vector<int> producers, readers;
  };

  /// The tensors that are a few element-wise stages away, in one direction.
  std::set<int> near(int id, std::vector<int> Node::* direction) const {
    std::set<int> found;
    std::vector<int> latest{id};
    for (int depth = 0; depth < normalisation_depth; ++depth) {
      for (const int from : std::exchange(latest, {})) {
        for (const int next : nodes_.at(from).*direction) {
          // Two sums of one row may be joined in the epilogue of the second.
          const bool joins = direction == &Node::readers && nodes_.at(next).size == nodes_.at(id).size;
          if (found.insert(next).second && (joins || !nodes_.at(next).reduces)) latest.push_back(next);
        }
      }
    }
    return found;
  }

  std::unordered_map<int, Node> nodes_;
};

class StageAnalysis {
 public:
  using TensorFacts = std::function<ValueFacts(const Tensor&)>;

  StageAnalysis(const Stage& stage, const StageMap& map, TensorFacts of_tensor)
      : stage_(stage), body_(without_seams(stage.body)), map_(map), of_tensor_(std::move(of_tensor)) {}

  ValueFacts result_facts() { return facts(body_); }

  Origins of_result() {
    Origins origins;
    trace(body_, origins);
    return origins;
  }

  /// Of the values that meet a step or a singularity in this stage.
  Origins of_fragile_values() {
    Origins origins;
    visit(body_, [&](const Expr& node) {
      for (size_t i = 0; i < node->args.size(); ++i) {
        if (is_fragile(node, i)) trace(node->args[i], origins);
      }
      return true;
    });
    return origins;
  }

 private:
  bool is_data(const Expr& value) { return facts(value).source == Source::data; }

  bool nears_zero(const Expr& value) {
    return is_data(value) && facts(value).bounds.distance_from_zero() < safe_distance;
  }

  bool divides_near_zero(const Expr& node) {
    if (node->op == Op::pow) return nears_zero(node->args[0]) && facts(node->args[1]).bounds.low < 0;
    return node->op == Op::div && nears_zero(node->args[1]);
  }

  bool is_fragile(const Expr& node, size_t operand) {
    const Expr& value = node->args[operand];
    if (!is_float(value.type()) || !is_data(value)) return false;
    if (is_step(node) || divides_near_zero(node)) return true;
    if (node->op == Op::mul) return facts(node->args[1 - operand]).has_pole;
    const Expr& exponent = node->args.back();
    const bool is_root = node->op == Op::pow && (exponent->op != Op::constant || std::fmod(exponent->real, 1) != 0);
    const bool needs_positive = node->op == Op::sqrt || node->op == Op::log || (is_root && operand == 0);
    return needs_positive && facts(value).bounds.low < safe_distance;
  }

  /// Whether one factor of the terms is weights, or serves several results as in a matrix product.
  bool is_weighted_sum(const Expr& node) {
    if (!is_sum_of_products(node)) return false;
    const Contraction sum = describe_reduction(stage_.axes, node);
    const auto varies = [&](const Expr& factor) {
      return std::ranges::any_of(node->axes, [&](const Var& axis) { return uses(factor, axis); });
    };
    const bool has_weights = !is_data(sum.operands[0]) || !is_data(sum.operands[1]);
    return std::ranges::all_of(sum.operands, varies) && (has_weights || sum.batch.size() < stage_.axes.size());
  }

  bool is_normalised(const Expr& node) {
    const auto is_statistic = [&](const Expr& arg) { return facts(arg).source == Source::statistics; };
    return (node->op == Op::mul || node->op == Op::div) && std::ranges::any_of(node->args, is_statistic);
  }

  void trace(const Expr& value, Origins& origins) {
    visit(value, [&](const Expr& node) {
      if (!is_data(node) || is_normalised(node)) return false;
      if (node->op == Op::load) origins.tensors.push_back(node->tensor.id);
      origins.own_sum = origins.own_sum || is_sum(node);
      return !is_weighted_sum(node);
    });
  }

  const ValueFacts& facts(const Expr& node) {
    if (const auto found = facts_.find(&*node); found != facts_.end()) return found->second;
    const ValueFacts derived = node->op == Op::load ? load_facts(node) : operation_facts(node);
    return facts_[&*node] = derived;
  }

  ValueFacts load_facts(const Expr& load) {
    ValueFacts result = of_tensor_(load->tensor);
    if (has_lookup(load)) result.source = Source::data;
    if (!std::ranges::equal(load->indices, load->tensor.shape, &Index::within)) {
      result.bounds = hull(result.bounds, facts(load->args[0]).bounds);
    }
    return result;
  }

  ValueFacts operation_facts(const Expr& node) {
    ValueFacts result;
    std::vector<Bounds> operands;
    for (const Expr& arg : node->args) {
      const ValueFacts& operand = facts(arg);
      operands.push_back(operand.bounds);
      result.source = joint_source(result.source, operand.source);
      result.has_pole = result.has_pole || operand.has_pole;
    }
    if (is_weighted_sum(node)) return {.source = result.source};
    if (node->args.empty() && has_lookup(node)) result.source = Source::data;
    result.bounds = bounds_of(node, operands);
    result.has_pole = (result.has_pole || divides_near_zero(node)) && !result.bounds.is_finite() &&
                      is_float(node.type()) && !is_normalised(node);
    if (is_sum(node) && result.source == Source::data && result.bounds.low >= 0 &&
        map_.returns_to_its_input(stage_.tensor.id)) {
      return {result.bounds, Source::statistics};
    }
    return result;
  }

  const Stage& stage_;
  Expr body_;
  const StageMap& map_;
  TensorFacts of_tensor_;
  std::unordered_map<const ExprNode*, ValueFacts> facts_;
};

}  // namespace

std::set<int> find_fragile_sums(const std::vector<const Stage*>& stages,
                                const std::function<bool(const Tensor&)>& is_constant) {
  std::set<int> fragile_tensors, fragile_sums;
  const auto mark = [&](int id, const Origins& origins) {
    fragile_tensors.insert(origins.tensors.begin(), origins.tensors.end());
    if (origins.own_sum) fragile_sums.insert(id);
  };

  const StageMap map(stages);
  std::unordered_map<int, ValueFacts> facts;
  const auto of_tensor = [&](const Tensor& tensor) {
    const auto found = facts.find(tensor.id);
    if (found != facts.end()) return found->second;
    return ValueFacts{.source = is_constant(tensor) ? Source::constants : Source::data};
  };
  std::vector<std::pair<int, Origins>> results;
  for (const Stage* stage : stages) {
    StageAnalysis analysis(*stage, map, of_tensor);
    facts[stage->tensor.id] = analysis.result_facts();
    mark(stage->tensor.id, analysis.of_fragile_values());
    results.emplace_back(stage->tensor.id, analysis.of_result());
  }
  for (const auto& [id, origins] : results | std::views::reverse) {
    if (fragile_tensors.contains(id)) mark(id, origins);
  }
  return fragile_sums;
}

}  // namespace nt
