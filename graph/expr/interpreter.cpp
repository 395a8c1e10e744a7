#include "graph/expr/interpreter.hpp"

#include <fmt/core.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_map>

#include "graph/base/convert.hpp"
#include "graph/base/error.hpp"
#include "graph/expr/arithmetic.hpp"

namespace nt {
namespace {

/// Points evaluated together: enough to hide the cost of walking the tree, few enough to stay in cache.
constexpr int64_t batch_size = 1024;

using Integers = std::vector<int64_t>;

/// One value for each point of a batch, in the member that suits the type.
struct Column {
  std::vector<double> reals;
  Integers integers;
};

/// Where a batch reads: row-major positions, with -1 for a point outside the tensor.
using Positions = Integers;

class Batch {
 public:
  Batch(const ArraySource& source, int64_t size) : source_(source), size_(size) {}

  void bind(const Var& var, Integers values) { varying_[var.id] = std::move(values); }

  const Column& evaluate(const Expr& expr) {
    if (const auto found = known_.find(&*expr); found != known_.end()) return found->second;
    Column column = compute(*expr);
    return known_[&*expr] = std::move(column);
  }

  Positions locate(const ExprNode& load) {
    const Shape& shape = load.tensor.shape;
    Positions positions = evaluate(flatten(load.indices, shape));
    for (size_t d = 0; d < shape.size(); ++d) {
      if (load.indices[d].within(shape[d]) && !load.indices[d].has_lookup()) continue;
      const Integers index = evaluate(load.indices[d]);
      for (int64_t i = 0; i < size_; ++i) {
        if (index[i] < 0 || index[i] >= shape[d]) positions[i] = -1;
      }
    }
    return positions;
  }

 private:
  Integers evaluate(const Index& index) {
    Integers total(size_, index.offset());
    const auto add = [&](const Integers& values, int64_t coefficient) {
      for (int64_t i = 0; i < size_; ++i) total[i] += coefficient * values[i];
    };
    int64_t shared = 0;
    for (const Term& term : index.terms()) {
      if (term.compound) {
        add(evaluate(*term.compound), term.coefficient);
      } else if (const auto found = uniform_.find(term.var.id); found != uniform_.end()) {
        shared += term.coefficient * found->second;
      } else {
        add(varying_.at(term.var.id), term.coefficient);
      }
    }
    if (shared != 0) {
      for (int64_t& value : total) value += shared;
    }
    return total;
  }

  Integers evaluate(const Compound& compound) {
    Integers values = compound.value ? evaluate(*compound.value).integers : evaluate(compound.operand);
    const int64_t divisor = compound.divisor;
    for (int64_t& value : values) {
      if (compound.kind == Compound::Kind::quotient) {
        value = floor_div(value, divisor);
      } else if (compound.kind == Compound::Kind::remainder) {
        value = floor_mod(value, divisor);
      } else if (value < 0 || value >= divisor) {
        throw InputError(fmt::format("the index {} is outside a dimension of size {}", value, divisor));
      }
    }
    return values;
  }

  Column filled(const ExprNode& constant) const {
    if (is_float(constant.type)) return {std::vector<double>(size_, constant.real), {}};
    return {{}, Integers(size_, constant.integer)};
  }

  Column compute(const ExprNode& node) {
    switch (node.op) {
      case Op::constant: return filled(node);
      case Op::index_value: return {{}, evaluate(node.indices[0])};
      case Op::in_range: {
        Integers values = evaluate(node.indices[0]);
        for (int64_t& value : values) value = value >= 0 && value < node.integer ? 1 : 0;
        return {{}, std::move(values)};
      }
      case Op::load: return load(node);
      case Op::reduce: return reduce(node);
      case Op::select: return select(node);
      case Op::cast:
      case Op::bitcast: return convert(node);
      default: {
        const Column& a = evaluate(node.args[0]);
        const Column& b = evaluate(node.args[node.args.size() / 2]);
        return operate(node.op, node.args[0].type(), a, b, evaluate(node.args.back()));
      }
    }
  }

  Column load(const ExprNode& node) {
    const Positions positions = locate(node);
    Column column = filled(*node.args[0]);
    const Array& array = source_(node.tensor.id);
    ensure(array.type() == node.type && array.size() == element_count(node.tensor.shape),
           "an array has the wrong size");
    const auto* singles = reinterpret_cast<const float*>(array.data());
    for (int64_t i = 0; i < size_; ++i) {
      if (positions[i] < 0) continue;
      if (is_float(node.type)) {
        column.reals[i] = node.type == DType::f32 ? singles[positions[i]] : array.real(positions[i]);
      } else {
        column.integers[i] = array.integer(positions[i]);
      }
    }
    return column;
  }

  Column select(const ExprNode& node) {
    const Integers& condition = evaluate(node.args[0]).integers;
    const Column& if_true = evaluate(node.args[1]);
    Column column = evaluate(node.args[2]);
    copy_where(condition, if_true, column);
    return column;
  }

  static void copy_where(const Integers& condition, const Column& from, Column& to) {
    for (size_t i = 0; i < to.reals.size(); ++i) to.reals[i] = condition[i] != 0 ? from.reals[i] : to.reals[i];
    for (size_t i = 0; i < to.integers.size(); ++i) {
      to.integers[i] = condition[i] != 0 ? from.integers[i] : to.integers[i];
    }
  }

  Column convert(const ExprNode& node) {
    const DType from = node.args[0].type();
    const DType to = node.type;
    const Column& value = evaluate(node.args[0]);
    Column column = filled(node);
    for (int64_t i = 0; i < size_; ++i) {
      if (node.op == Op::bitcast) {
        const int64_t bits = is_float(from) ? real_to_bits(from, value.reals[i]) : value.integers[i];
        if (is_float(to)) {
          column.reals[i] = bits_to_real(to, bits);
        } else {
          column.integers[i] = wrap_to(to, bits);
        }
      } else if (is_float(to)) {
        // A float32 is carried here with more digits than it has, and those must not decide a tie.
        column.reals[i] = is_float(from) ? round_to(to, is_half(to) ? round_to(from, value.reals[i]) : value.reals[i])
                                         : integer_to_real(from, value.integers[i], to);
      } else {
        column.integers[i] = is_float(from) ? real_to_integer(to, value.reals[i]) : wrap_to(to, value.integers[i]);
      }
    }
    return column;
  }

  Column operate(Op op, DType type, const Column& a, const Column& b, const Column& c) const {
    if (!is_float(type)) {
      Integers values(size_);
      for (int64_t i = 0; i < size_; ++i) {
        values[i] = evaluate_integer(op, type, a.integers[i], b.integers[i], c.integers[i]);
      }
      return {{}, std::move(values)};
    }
    std::vector<double> values(size_);
    if (op == Op::add) {
      std::ranges::transform(a.reals, b.reals, values.begin(), std::plus());
    } else if (op == Op::mul) {
      std::ranges::transform(a.reals, b.reals, values.begin(), std::multiplies());
    } else {
      for (int64_t i = 0; i < size_; ++i) values[i] = evaluate_real(op, a.reals[i], b.reals[i], c.reals[i]);
    }
    if (is_comparison(op)) return {{}, Integers(values.begin(), values.end())};
    return {std::move(values), {}};
  }

  Column reduce(const ExprNode& node) {
    const DType type = node.args[0].type();
    const Op op = combiner(node.reducer);
    Column total = filled(*identity_of(node.reducer, type));
    Integers where(size_, 0);
    auto outer = std::move(known_);
    const int64_t steps = element_count(extents_of(node.axes));
    for (int64_t step = 0; step < steps; ++step) {
      int64_t rest = step;
      for (size_t d = node.axes.size(); d-- > 0; rest /= node.axes[d].extent) {
        uniform_[node.axes[d].id] = rest % node.axes[d].extent;
      }
      known_.clear();
      const Column& term = evaluate(node.args[0]);
      Column next = operate(op, type, total, term, term);
      for (int64_t i = 0; gives_position(node.reducer) && i < size_; ++i) {
        const bool changed = is_float(type) ? next.reals[i] != total.reals[i] && !std::isnan(total.reals[i])
                                            : next.integers[i] != total.integers[i];
        if (changed) where[i] = step;
      }
      total = std::move(next);
    }
    known_ = std::move(outer);
    return gives_position(node.reducer) ? Column{{}, std::move(where)} : total;
  }

  const ArraySource& source_;
  int64_t size_;
  std::unordered_map<int64_t, Integers> varying_;
  std::unordered_map<int64_t, int64_t> uniform_;
  std::unordered_map<const ExprNode*, Column> known_;
};

/// Moves elements without converting them, which is all that packing weights takes.
template <typename Bits>
void copy_elements(const Positions& positions, const Array& from, const Array& fill, std::byte* to) {
  for (const int64_t position : positions) {
    std::memcpy(to, position < 0 ? fill.data() : from.data() + position * sizeof(Bits), sizeof(Bits));
    to += sizeof(Bits);
  }
}

/// Binds the axes to the coordinates of `count` points: those at `positions`, or else consecutive ones from `first`.
void bind_axes(Batch& batch, const std::vector<Var>& axes, const int64_t* positions, int64_t first, int64_t count) {
  int64_t stride = 1;
  for (size_t d = axes.size(); d-- > 0; stride *= axes[d].extent) {
    const int64_t extent = axes[d].extent;
    if (extent == 1) continue;
    Integers values(count);
    int64_t value = first / stride % extent;
    for (int64_t i = 0, left = stride - first % stride; i < count; ++i) {
      values[i] = positions != nullptr ? positions[first + i] / stride % extent : value;
      if (--left > 0) continue;
      left = stride;
      value = value + 1 == extent ? 0 : value + 1;
    }
    batch.bind(axes[d], std::move(values));
  }
}

void interpret_into(Array& result, const Stage& stage, const ArraySource& source, const int64_t* positions) {
  const ExprNode& body = *stage.body;
  const auto run_batch = [&](int64_t number) {
    const int64_t first = number * batch_size;
    const int64_t count = std::min(batch_size, result.size() - first);
    Batch batch(source, count);
    bind_axes(batch, stage.axes, positions, first, count);
    if (const int width = byte_size(body.type); body.op == Op::load && width <= 4) {
      const Array& from = source(body.tensor.id);
      ensure(from.type() == body.type && from.size() == element_count(body.tensor.shape),
             "an array has the wrong size");
      const Array fill = is_float(body.type) ? Array::of_reals(body.type, {}, {body.args[0]->real})
                                             : Array::of_integers(body.type, {}, {body.args[0]->integer});
      const auto copy = width == 1   ? copy_elements<uint8_t>
                        : width == 2 ? copy_elements<uint16_t>
                                     : copy_elements<uint32_t>;
      return copy(batch.locate(body), from, fill, result.mutable_data() + first * width);
    }
    const Column& column = batch.evaluate(stage.body);
    for (size_t i = 0; i < column.reals.size(); ++i) result.set_real(first + i, column.reals[i]);
    for (size_t i = 0; i < column.integers.size(); ++i) result.set_integer(first + i, column.integers[i]);
  };
  const int64_t batches = ceil_div(result.size(), batch_size);
  if (batches == 1) return run_batch(0);
  tbb::parallel_for(int64_t{0}, batches, run_batch);
}

}  // namespace

Array interpret(const Stage& stage, const ArraySource& source) {
  Array result(stage.tensor.type, stage.tensor.shape);
  interpret_into(result, stage, source, nullptr);
  return result;
}

Array interpret_at(const Stage& stage, const ArraySource& source, const std::vector<int64_t>& positions) {
  Array result(stage.tensor.type, {std::ssize(positions)});
  interpret_into(result, stage, source, positions.data());
  return result;
}

}  // namespace nt
