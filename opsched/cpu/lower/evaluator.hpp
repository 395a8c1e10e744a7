// Turns an expression at one point of a tile into instructions.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/expr/rewrite.hpp"
#include "opsched/cpu/lower/block_builder.hpp"

namespace nt::cpu {

/// Where a tensor of the plan lies: element i is at Σ (i - origin) × strides of the buffer with the tensor's id.
struct Storage {
  Indices origin;
  std::vector<int64_t> strides;
  bool has_slack = false;  ///< A whole vector may be read from any element.
  bool packed = false;
};

/// Values for a stage's axes, and for the reduction axes in scope. One of them may hold `lane`, whose extent is the
/// number of lanes in use.
struct Point {
  Bindings bindings;
  Var lane{0, 1};
  std::optional<Index> last_lane;  ///< At the end of an axis that varies, the lanes after this one are not used.

  Point with(const Var& var, const Index& value) const;
};

class Evaluator {
 public:
  /// Called for a reduction whose value at the point is not yet in scope. It must `remember` one.
  using OnReduction = std::function<void(const Expr&, const Point&)>;

  Evaluator(BlockBuilder& builder, const std::vector<Storage>& storage, int lanes, bool converts_float16,
            OnReduction on_reduction)
      : builder_(builder),
        storage_(storage),
        lanes_(lanes),
        converts_float16_(converts_float16),
        on_reduction_(std::move(on_reduction)) {}

  Value evaluate(const Expr& expr, const Point& point);
  /// Evaluates a node at all the points before the next node, so that their chains of instructions overlap.
  void evaluate_abreast(const Expr& expr, std::span<const Point> points);
  /// The narrow values that the expression takes as `group` runs, side by side: one group, or one for each lane.
  Value evaluate_groups(const Expr& expr, const Point& point, const Var& group);
  Site site(const Expr& expr, const Point& point);
  /// Whether the expression differs between the lanes of the point.
  bool varies(const Expr& expr, const Point& point);
  Value operate(Op op, const std::vector<Value>& args, std::optional<DType> result = std::nullopt);
  Value select(const Value& condition, const Value& if_true, const Value& if_false);
  Value index_value(const Index& index, const Point& point);
  /// True in the lanes that the point uses.
  Value active_lanes(const Point& point);

  /// The access to an element, with a guard for each index that may leave the tensor. Nothing if the lanes do not
  /// step evenly.
  std::optional<Access> locate(const Tensor& tensor, const Indices& indices, const Point& point);

 private:
  Value compute(const Expr& expr, const Point& point);
  Expr expansion_of(const Expr& expr);
  Value load(const Expr& expr, const Point& point);
  Value compute_groups(const Expr& expr, const Point& point, const Var& group);
  /// Nothing unless the groups lie in memory as they do in the register.
  std::optional<Value> load_groups(const Expr& expr, const Point& point, const Var& group);
  bool is_expanded(const Expr& expr) const;
  Value lane_by_lane(const Expr& expr, const Point& point);
  /// The index at the point, with lookups read and checked. Nothing if one differs between lanes.
  std::optional<Index> resolve(const Index& index, const Point& point);
  std::optional<Condition> condition(const Index& index, int64_t extent, const Point& point) const;
  const std::vector<int64_t>& variables(const Expr& expr);

  BlockBuilder& builder_;
  const std::vector<Storage>& storage_;
  int lanes_;
  bool converts_float16_;
  OnReduction on_reduction_;
  /// By node. Each entry holds its expression, so that the address stays taken.
  std::unordered_map<const ExprNode*, std::pair<Expr, std::vector<int64_t>>> variables_;
  std::unordered_map<const ExprNode*, Expr> expansions_;
};

}  // namespace nt::cpu
