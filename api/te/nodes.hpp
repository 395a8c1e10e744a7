// What stands behind the public tensor expressions.
#pragma once

#include <set>

#include "frontend/options.hpp"
#include "graph/graph.hpp"
#include "nettune/nettune.hpp"

namespace nt::te {

namespace api = nettune::te;
using TensorNode = std::shared_ptr<const api::Tensor::Node>;

/// An index that depends on no data and is not plainly in range. It is judged once all conditions around it are known.
struct Doubt {
  std::string tensor;
  int axis = 0;
  int64_t extent = 0;
  Expr index;
  std::vector<Expr> guards;  ///< All true where the element is chosen.
  std::vector<Var> reduced;  ///< The axes of the reductions around it.
};

/// What an expression draws on.
struct Scope {
  std::map<int64_t, Var> vars;        ///< By id; those that no reduction binds.
  std::map<int, TensorNode> sources;  ///< By id.
  std::set<std::shared_ptr<const Doubt>> doubts;
  int depth = 0;

  void add(const Scope& other);
};

}  // namespace nt::te

struct nettune::te::Expr::Node {
  nt::Expr value;  ///< Holds no reduction: each is a tensor of its own, which fusion puts back where it can.
  nt::te::Scope scope;
  bool is_literal = false;  ///< A number, or a choice between numbers.
  std::optional<nt::Var> reduce_axis;
  std::optional<nt::Range> bounds;  ///< Of an integer, where they are known.
};

struct nettune::te::Tensor::Node {
  nt::Stage stage;  ///< Its id is unique in the process, and above those of its sources. A leaf has no body.
  std::string name;
  std::string label;
  std::optional<nt::Array> values;  ///< Of a constant.
  std::map<int, nt::te::TensorNode> sources;
  nettune::te::Shape shape = stage.tensor.shape;
};

namespace nt::te {

DType dtype_of(nettune_type type);
nettune_type public_type(DType type);

api::Expr make_expr(Expr value, const std::vector<api::Expr>& operands, std::optional<Range> bounds = {});
/// A literal that does not fit the type is refused.
Expr converted(const api::Expr& x, DType type);
/// The type that arithmetic on x is done in.
DType working_type(const api::Expr& x);
/// The linear form, if the value is one.
std::optional<Index> as_index(const Expr& value);

api::Tensor make_leaf(DType type, const Shape& shape, const std::string& name, std::optional<Array> values);

/// The doubts, given that `condition` has this value.
void add_guarded(Scope& scope, const api::Expr& branch, const Expr& condition, bool value);
/// Refuses an index that leaves its axis. `axes` are those of the tensor that is being defined.
void settle(const Doubt& doubt, const std::vector<Var>& axes);

/// A custom operator, as the importer calls it.
CustomOperator adapt(api::Operator function);

}  // namespace nt::te
