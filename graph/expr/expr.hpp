// Scalar expressions: the one language in which operators are defined.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "graph/base/dtype.hpp"
#include "graph/expr/index.hpp"
#include "graph/expr/op.hpp"

namespace nt {

/// A tensor of a graph, task or plan. The id is its position there.
struct Tensor {
  int id = -1;
  DType type = DType::f32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  bool operator==(const Tensor&) const = default;
};

struct ExprNode;

/// An immutable expression. Equality is structural.
class Expr {
 public:
  Expr() = default;
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}
  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode& operator*() const { return *node_; }
  explicit operator bool() const { return node_ != nullptr; }
  DType type() const;
  bool operator==(const Expr& other) const;

 private:
  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  Op op = Op::constant;
  DType type = DType::f32;
  std::vector<Expr> args;  ///< For a load: the fill value, a constant.
  double real = 0;         ///< The value of a float constant.
  int64_t integer = 0;     ///< The value of any other constant; the extent of in_range.
  Tensor tensor;           ///< Of a load.
  Indices indices;         ///< Of a load; one for index_value and in_range.
  Reducer reducer = Reducer::sum;
  std::vector<Var> axes;  ///< Of a reduction.
  uint64_t hash = 0;
};

struct ExprHash {
  size_t operator()(const Expr& expr) const { return expr->hash; }
};

/// Constants are rounded or wrapped to their type.
Expr real_constant(DType type, double value);
Expr integer_constant(DType type, int64_t value);
Expr index_value(const Index& index);
Expr in_range(const Index& index, const Extent& extent);
/// Outside the tensor a load gives `fill`, which is how padding is written. Without one it gives zero.
Expr load(const Tensor& tensor, Indices indices);
Expr load(const Tensor& tensor, Indices indices, const Expr& fill);
/// Over empty axes it gives the reducer's identity.
Expr reduce(Reducer reducer, std::vector<Var> axes, const Expr& body);
Expr identity_of(Reducer reducer, DType type);
Expr both(const Expr& a, const Expr& b);
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);
Expr cast(DType type, const Expr& value);
Expr bitcast(DType type, const Expr& value);
/// Any arithmetic operation. Constant operands are folded. A wrong type is an InputError.
Expr apply(Op op, std::vector<Expr> args);

inline Expr operator-(const Expr& a) { return apply(Op::neg, {a}); }
inline Expr operator+(const Expr& a, const Expr& b) { return apply(Op::add, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return apply(Op::sub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return apply(Op::mul, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return apply(Op::div, {a, b}); }
/// A constant of the same type as `like`.
inline Expr constant_like(const Expr& like, double value) { return real_constant(like.type(), value); }

}  // namespace nt
