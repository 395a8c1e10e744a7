// Estimates how large a task's values are on generated inputs, from the inputs' recipes and without running it.
#pragma once

#include <unordered_map>
#include <vector>

#include "graph/task/task.hpp"
#include "opsched/measure/wire/values.hpp"

namespace nt {

/// The mean and the variance of a value, over all the elements that it is computed for. The variance has two parts,
/// since a result that varies only with a bias would show nothing of the product before it.
struct Moments {
  double mean = 0;
  double fixed = 0;  ///< The variance that the constants alone cause.
  double live = 0;   ///< The variance that the run-time inputs add.

  double variance() const { return fixed + live; }
  double mean_square() const { return mean * mean + variance(); }
};

/// The operands of each operation are taken to be independent. That is about right for sums of products, roundings and
/// clamps, and only a guess at the size of other functions.
class MomentEstimate {
 public:
  /// The task and the recipes must outlive it.
  MomentEstimate(const Task& task, const std::vector<Recipe>& recipes) : task_(task), recipes_(recipes) {}

  /// Of an expression in one of the task's stages.
  Moments operator()(const Expr& expr);

 private:
  Moments of_node(const Expr& node);
  Moments of_load(const Tensor& tensor);

  const Task& task_;
  const std::vector<Recipe>& recipes_;
  std::unordered_map<const ExprNode*, Moments> known_;
};

}  // namespace nt
