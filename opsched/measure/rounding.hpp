// Decides whether rounding explains a kernel's differences from the expected output.
//
// Where a value lies at a step, as 3.5 does before a rounding, the last bit decides the result, and right kernels
// differ by the whole step. So the interpreter computes each disputed element again and again, with a different small
// error in every operation that rounds. A difference is excused only if those results differ as much.
#pragma once

#include <cmath>
#include <map>
#include <mutex>
#include <random>

#include "graph/task/task.hpp"
#include "opsched/measure/wire/values.hpp"

namespace nt {

/// Safe to use from several threads.
class RoundingJudge {
 public:
  /// `product_error` is the relative error of one product in a sum, where that is more than float32's.
  RoundingJudge(Task task, std::vector<Recipe> inputs, double product_error = 0);

  /// Whether both values at each of the mismatch's positions are results that rounding can give.
  bool explains(const Mismatch& mismatch);

 private:
  /// Of one element, so far.
  struct Results {
    double least = INFINITY;
    double most = -INFINITY;
    bool has_nan = false;
    int runs = 0;

    void add(double value);
    bool admit(double value, double allowance) const;
  };

  Task task_;
  std::vector<Recipe> recipes_;
  double product_error_;
  std::mutex mutex_;
  std::mt19937 random_;
  std::map<int64_t, Results> results_;  ///< By position. A task's candidates mostly differ at the same ones.
};

}  // namespace nt
