// Indices and expressions as people read them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/expr/stage.hpp"

namespace nt {

/// Names variables in order of first appearance, so equal structures print alike whatever their ids.
class Printer {
 public:
  /// Tensors are named by id. One without a name is "t" and its id.
  explicit Printer(std::vector<std::string> tensor_names = {}) : tensor_names_(std::move(tensor_names)) {}

  /// Gives the variable the next name with this prefix, unless it has one.
  std::string declare(const Var& var, const std::string& prefix);
  /// "i0:56, i1:64".
  std::string declare(const std::vector<Var>& vars, const std::string& prefix);
  std::string operator()(const Index& index);
  std::string operator()(const Indices& indices);
  std::string operator()(const Tensor& tensor) const;
  /// A large operand that is used more than once is named, and defined in a "where" line after the expression.
  std::string operator()(const Expr& expr);
  /// A whole line, such as "t2[i0:8] = t0[i0]".
  std::string operator()(const Stage& stage);

 private:
  std::string operand(const Expr& expr);
  std::string spell(const Expr& expr);

  std::vector<std::string> tensor_names_;
  std::map<int64_t, std::string> var_names_;
  std::map<std::string, int> counts_;
  std::map<uint64_t, int> uses_;
  std::map<uint64_t, std::string> shared_names_;
  std::string definitions_;
};

/// A whole line, such as `input t0: float32 1x3x8x8 "image"`. The name may be empty.
std::string declaration(std::string_view role, const Tensor& tensor, const std::string& name = "");

}  // namespace nt
