// Defining tensors, reading their elements, and reductions.
#include <algorithm>
#include <atomic>

#include "api/errors.hpp"
#include "api/te/nodes.hpp"
#include "frontend/stored_array.hpp"
#include "graph/expr/rewrite.hpp"
#include "graph/ops/movement.hpp"

namespace nt::te {
namespace {

using ops::require;

api::Tensor make_tensor(api::Tensor::Node node) {
  static std::atomic<int> last_id = 0;
  element_count(node.stage.tensor.shape);
  node.stage.tensor.id = ++last_id;
  return api::Tensor(std::make_shared<const api::Tensor::Node>(std::move(node)));
}

api::Tensor define(const std::vector<Var>& axes, const Expr& body, std::map<int, TensorNode> sources, std::string name,
                   std::string label) {
  return make_tensor(
      {{{0, body.type(), extents_of(axes)}, axes, body}, std::move(name), std::move(label), {}, std::move(sources)});
}

std::string describe(const std::string& name) { return name.empty() ? "a tensor" : '"' + name + '"'; }

api::Expr variable(const Var& var, bool reduces) {
  api::Expr::Node node = make_expr(index_value(var), {}).node();
  node.scope.vars[var.id] = var;
  if (reduces) node.reduce_axis = var;
  return api::Expr(std::make_shared<const api::Expr::Node>(std::move(node)));
}

api::Expr element_of(const TensorNode& tensor, const Indices& indices, Scope scope) {
  scope.sources[tensor->stage.tensor.id] = tensor;
  return api::Expr(
      std::make_shared<const api::Expr::Node>(api::Expr::Node{load(tensor->stage.tensor, indices), std::move(scope)}));
}

/// The reduction becomes a tensor over the variables that it leaves free, so reductions may be nested and combined.
api::Expr reduction(Reducer reducer, const api::Expr& x, const api::Exprs& axes) {
  return with_public_errors([&] {
    std::vector<Var> reduced;
    for (const api::Expr& axis : axes) {
      require(axis.node().reduce_axis.has_value(), "a reduction's axes must come from reduce_axis");
      require(std::ranges::count(reduced, *axis.node().reduce_axis) == 0, "a reduction is given one axis twice");
      reduced.push_back(*axis.node().reduce_axis);
    }
    const bool widens = !seeks_extreme(reducer) && !is_float(working_type(x)) && working_type(x) != DType::u64;
    const DType type = widens ? DType::i64 : working_type(x);
    // Its own copies of the axes, which other reductions may use too.
    const std::vector<Var> own = fresh_vars(extents_of(reduced));
    const Bindings renaming = bind_vars(reduced, to_indices(own));
    const Expr body = reduce(reducer, own, substitute(converted(x, type), renaming));

    Scope scope{.vars = x.node().scope.vars};
    for (const Var& var : reduced) scope.vars.erase(var.id);
    std::vector<Var> free;
    for (const auto& [id, var] : scope.vars) free.push_back(var);
    for (const auto& doubt : x.node().scope.doubts) {
      Doubt copy = *doubt;
      copy.index = substitute(copy.index, renaming);
      for (Expr& guard : copy.guards) guard = substitute(guard, renaming);
      copy.reduced.insert(copy.reduced.end(), own.begin(), own.end());
      if (element_count(extents_of(own)) > 0) scope.doubts.insert(std::make_shared<const Doubt>(std::move(copy)));
    }
    return element_of(define(free, body, x.node().scope.sources, "", "").node(), to_indices(free), std::move(scope));
  });
}

}  // namespace

api::Tensor make_leaf(DType type, const Shape& shape, const std::string& name, std::optional<Array> values) {
  return make_tensor({.stage = {{0, type, shape}}, .name = name, .values = std::move(values)});
}

}  // namespace nt::te

namespace nettune::te {

namespace inner = nt::te;
using nt::ops::require;

const Shape& Tensor::shape() const { return node_->shape; }
nettune_type Tensor::type() const { return inner::public_type(node_->stage.tensor.type); }
const std::string& Tensor::name() const { return node_->name; }

Expr Tensor::at(const Exprs& indices) const {
  return nt::with_public_errors([&] {
    const std::string subject = inner::describe(name());
    require(indices.size() == shape().size(), "{} has {} axes, but is given {} indices", subject, shape().size(),
            indices.size());
    inner::Scope scope;
    nt::Indices places;
    for (int axis = 0; axis < std::ssize(indices); ++axis) {
      const Expr::Node& index = indices[axis].node();
      const int64_t extent = shape()[axis];
      require(nt::is_integer(index.value.type()), "the index of axis {} of {} is a {}, not an integer", axis, subject,
              nt::to_string(inner::working_type(indices[axis])));
      scope.add(index.scope);
      const nt::Expr wide = nt::cast(nt::DType::i64, index.value);
      const std::optional<nt::Index> form = inner::as_index(wide);
      places.push_back(form ? *form : nt::lookup(wide, extent));
      if (!nt::loaded_tensors(wide).empty()) {
        const nt::Range bounds = index.bounds.value_or(nt::Range{0, 0});
        require(bounds.max >= 0 && bounds.min < extent,
                "the index of axis {} of {} is never in the {} elements of that axis", axis, subject, extent);
      } else if (!form || !form->within(extent)) {
        scope.doubts.insert(std::make_shared<const inner::Doubt>(inner::Doubt{subject, axis, extent, wide}));
      }
    }
    return inner::element_of(node_, places, std::move(scope));
  });
}

Tensor placeholder(const Shape& shape, const std::string& name, nettune_type type) {
  return nt::with_public_errors([&] { return inner::make_leaf(inner::dtype_of(type), shape, name, {}); });
}

Tensor constant(const nettune::Tensor& values, const std::string& name) {
  return nt::with_public_errors([&] {
    const nt::DType type = inner::dtype_of(values.type);
    const auto bytes =
        std::make_shared<const std::string>(reinterpret_cast<const char*>(values.data.data()), values.data.size());
    return inner::make_leaf(type, values.shape, name, nt::array_from_bytes(type, values.shape, *bytes, bytes));
  });
}

Tensor compute(const Shape& shape, const std::function<Expr(const Exprs&)>& element, const std::string& name) {
  const int64_t size = nt::with_public_errors([&] { return nt::element_count(shape); });
  const std::vector<nt::Var> axes = nt::fresh_vars(shape);
  Exprs indices;
  for (const nt::Var& axis : axes) indices.push_back(inner::variable(axis, false));
  const Expr body = element(indices);  // What it throws is the caller's own, and passes as it is.
  return nt::with_public_errors([&] {
    const inner::Scope& scope = body.node().scope;
    for (const auto& [id, var] : scope.vars) {
      require(std::ranges::count(axes, var) > 0,
              "{} uses an index of extent {} that is not its own\n  an axis from reduce_axis belongs inside a "
              "reduction over it",
              inner::describe(name), var.extent);
    }
    for (const auto& doubt : scope.doubts) {
      if (size > 0) inner::settle(*doubt, axes);
    }
    const std::string label = (name.empty() ? "compute" : name) + " " + nt::to_string(shape);
    return inner::define(axes, inner::converted(body, inner::dtype_of(body.type())), scope.sources, name, label);
  });
}

Tensor pad(const Tensor& x, const Shape& before, const Shape& after, const Expr& value) {
  return nt::with_public_errors([&] {
    const nt::Tensor& source = x.node()->stage.tensor;
    require(value.node().value->op == nt::Op::constant, "the padding value must be a number");
    nt::Graph scratch;
    const nt::Tensor padded = nt::ops::pad(scratch, scratch.input("", source.type, source.shape), before, after,
                                           nt::ops::PadMode::constant, inner::converted(value, source.type));
    if (padded.id == 0) return x;
    const nt::Stage* stage = scratch.stage(padded.id);
    if (!stage) return inner::make_leaf(padded.type, padded.shape, "", nt::Array(padded.type, padded.shape));
    return inner::define(stage->axes, nt::renumber_tensors(stage->body, [&](int) { return source.id; }),
                         {{source.id, x.node()}}, "", "");
  });
}

Expr reduce_axis(int64_t extent) {
  return nt::with_public_errors([&] { return inner::variable(nt::fresh_var(nt::element_count({extent})), true); });
}

Expr sum(const Expr& x, const Exprs& axes) { return inner::reduction(nt::Reducer::sum, x, axes); }
Expr prod(const Expr& x, const Exprs& axes) { return inner::reduction(nt::Reducer::product, x, axes); }
Expr max(const Expr& x, const Exprs& axes) { return inner::reduction(nt::Reducer::max, x, axes); }
Expr min(const Expr& x, const Exprs& axes) { return inner::reduction(nt::Reducer::min, x, axes); }
Expr argmax(const Expr& x, const Exprs& axes) { return inner::reduction(nt::Reducer::argmax, x, axes); }
Expr argmin(const Expr& x, const Exprs& axes) { return inner::reduction(nt::Reducer::argmin, x, axes); }

}  // namespace nettune::te
