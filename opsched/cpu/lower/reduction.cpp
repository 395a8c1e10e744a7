#include "opsched/cpu/lower/reduction.hpp"

#include <algorithm>
#include <cmath>

#include "opsched/cpu/lower/prefetch.hpp"
#include "opsched/cpu/plan/borders.hpp"

namespace nt::cpu {
namespace {

using Kind = Instruction::Kind;

/// A sum's rounding error can grow with its length, so a longer one is added up in runs. This is above the depth of
/// usual products, whose tiles have no registers to spare.
constexpr int64_t longest_plain_sum = 8192;

/// Whether a factor is the zero that a load gives outside its tensor.
bool is_padding(const Expr& factor, const Value& value) {
  const Expr& read = factor->op == Op::cast ? factor->args[0] : factor;
  return read->op == Op::load && value.constant && value.constant == constant_like(value.constant, 0);
}

class ReductionLowering {
 public:
  ReductionLowering(const TileContext& tile, const Expr& reduction, std::vector<Point> points)
      : tile_(tile),
        builder_(tile.builder),
        evaluator_(tile.evaluator),
        reduction_(reduction),
        term_(reduction->args[0]),
        axes_(reduction->axes),
        points_(std::move(points)),
        finds_position_(gives_position(reduction->reducer)),
        across_lanes_(tile.stage.vector_axis < 0 && tile.stage.lanes > 1 && !finds_position_ && !has_reduction(term_)) {
  }

  void run() {
    hoist_invariants();
    find_bias();
    // A bias is not kept in registers through the loops.
    biased_ ? builder_.scope([&] { make_accumulators(); }) : make_accumulators();
    // The innermost axes that fit the unroll count whole become straight code; the next one takes the rest of it.
    unrolled_from_ = axes_.size();
    for (unroll_ = is_block() ? block_unroll : tile_.stage.reduction_unroll; !across_lanes_ && unrolled_from_ > 0;
         --unrolled_from_) {
      if (axes_[unrolled_from_ - 1].extent > unroll_ || axes_[unrolled_from_ - 1].varies()) break;
      unroll_ /= axes_[unrolled_from_ - 1].extent;
    }
    plan_runs();
    if (unrolled_from_ == 0 && !is_block()) prefetch(tile_, reduction_, points_[0], 0, 1);
    nest({}, 0);
    for (size_t p = 0; p < points_.size(); ++p) {
      Value total = result(p);
      if (biased_) {
        builder_.remember(evaluator_.site(biased_, points_[p]), total);
        total = evaluator_.operate(Op::sub, {total, evaluator_.evaluate(biased_->args[1], points_[p])});
      }
      builder_.remember(evaluator_.site(reduction_, points_[p]), total);
    }
  }

 private:
  /// Whether this is the sum over one block of quantised weights, inside the sum over all blocks.
  bool is_block() const { return tile_.stage.has_blocks && (tile_.stage.is_group(term_) || !has_reduction(term_)); }

  /// An operand of the term that takes work and is the same at every step, such as a mean's pivot, is computed once.
  void hoist_invariants() {
    if (tile_.stage.is_group(term_)) return;
    for (const Expr& operand : term_->args) {
      const auto is_used = [&](const Var& axis) { return uses(operand, axis); };
      if (operand->op == Op::load || operand->op == Op::constant || std::ranges::any_of(axes_, is_used)) continue;
      if (has_lookup(operand) || has_reduction(operand)) continue;
      for (const Point& point : points_) evaluator_.evaluate(operand, point);
    }
  }

  /// An integer sum is the same in any order, so a table that is added to it can be what it starts from.
  void find_bias() {
    if (!tile_.stage.is_group(term_) || is_block() || reduction_.type() != DType::i32) return;
    for (const Expr& sum : find_all(tile_.stage.body, Op::add)) {
      const auto fits = [&](const Point& point) {
        return evaluator_.varies(reduction_, point) || !evaluator_.varies(sum, point);
      };
      if (sum->args[0] == reduction_ && !has_reduction(sum->args[1]) && std::ranges::all_of(points_, fits))
        biased_ = sum;
    }
  }

  Value accumulator(const Value& initial, int lanes) {
    const ValueId start = builder_.widen(initial, lanes);
    return builder_.effect({.kind = Kind::accumulator, .type = initial.type, .lanes = lanes, .args = {start}});
  }

  Value read(const Value& from) {
    return builder_.effect({.kind = Kind::read, .type = from.type, .lanes = from.lanes, .args = {from.id}});
  }

  void assign(const Value& to, const Value& value) {
    builder_.effect({.kind = Kind::assign, .args = {to.id, builder_.widen(value, to.lanes)}});
  }

  /// Across lanes, each unrolled step has its own accumulator so that the steps do not wait for one another.
  void make_accumulators() {
    const int lanes = tile_.stage.lanes;
    const int64_t copies =
        across_lanes_ ? std::min(tile_.stage.reduction_unroll, ceil_div(axes_.back().extent, lanes)) : 1;
    for (const Point& point : points_) {
      const int width = across_lanes_ || evaluator_.varies(reduction_, point) ? lanes : 1;
      std::vector<Value>& own = accumulators_.emplace_back();
      const Value initial = biased_ ? evaluator_.evaluate(biased_->args[1], point) : Value::of(identity());
      for (int64_t i = 0; i < copies; ++i) own.push_back(accumulator(initial, width));
      if (finds_position_) own.push_back(accumulator(Value::of(integer_constant(DType::i64, 0)), width));
    }
  }

  Expr identity() const { return identity_of(reduction_->reducer, term_.type()); }

  int64_t terms_from(size_t level) const {
    return capacity_of(extents_of({axes_.begin() + static_cast<int64_t>(level), axes_.end()}));
  }

  /// There are about as many runs as steps in a run, which keeps both sums short.
  void plan_runs() {
    const bool rounds = reduction_->reducer == Reducer::sum && term_.type() == DType::f32;
    if (!rounds || unrolled_from_ == 0 || terms_from(0) <= longest_plain_sum) return;
    const int64_t lanes = across_lanes_ ? tile_.stage.lanes : 1;
    run_terms_ = static_cast<int64_t>(std::sqrt(terms_from(0) * lanes));
    for (run_level_ = 0; run_level_ + 1 < unrolled_from_ && terms_from(run_level_ + 1) > run_terms_;) ++run_level_;
    for (const std::vector<Value>& own : accumulators_)
      finished_runs_.push_back(accumulator(Value::of(identity()), own[0].lanes));
  }

  /// The loop of one level, whose trips each take `steps` along its axis.
  void loop(size_t level, const Extent& trips, int64_t steps, const std::function<void(const Index&)>& body) {
    const auto plain = [&](const Index& first, const Extent& count) {
      builder_.repeat(count, [&](const Index& trip) { body(first + trip); });
    };
    if (finished_runs_.empty() || level != run_level_ || trips == 0) return plain(0, trips);
    const int64_t length = std::clamp<int64_t>(run_terms_ / (steps * terms_from(level + 1)), 1, trips.most());
    builder_.repeat(trips / length, [&](const Index& run) {
      plain(run * length, length);
      finish_run();
    });
    plain(trips / length * length, trips % length);
  }

  void finish_run() {
    for (size_t p = 0; p < points_.size(); ++p) {
      for (const Value& own : accumulators_[p]) {
        assign(finished_runs_[p], evaluator_.operate(Op::add, {read(finished_runs_[p]), read(own)}));
        assign(own, Value::of(identity()));
      }
    }
  }

  Value result(size_t p) {
    const std::vector<Value>& own = accumulators_[p];
    const Op op = combiner(reduction_->reducer);
    Value total = read(own.back());
    if (!finished_runs_.empty()) total = evaluator_.operate(op, {total, read(finished_runs_[p])});
    if (!across_lanes_) return total;
    for (size_t i = 0; i + 1 < own.size(); ++i) total = evaluator_.operate(op, {total, read(own[i])});
    return builder_.pure({.kind = Kind::fold_lanes, .type = total.type, .op = op, .args = {total.id}});
  }

  Point at(size_t p, const Indices& step) const {
    Point point = points_[p];
    for (size_t a = 0; a < step.size(); ++a) point.bindings.emplace_back(axes_[a], step[a]);
    return point;
  }

  /// The tests for padding that the loops so far (`outer`) decide, with one answer for the whole tile. A branch on them
  /// keeps them out of the inner loops.
  std::vector<Condition> shared_borders(const Indices& outer) const {
    std::vector<Condition> borders;
    for (const Expr& load : silencing_loads(tile_.stage, reduction_)) {
      for (size_t d = 0; d < load->indices.size(); ++d) {
        const Index& index = load->indices[d];
        const auto used = [&](const Var& axis) { return index.uses(axis); };
        if (index.within(load->tensor.shape[d]) || std::any_of(axes_.begin() + outer.size(), axes_.end(), used))
          continue;
        const Index first = substitute(index, at(0, outer).bindings);
        bool shared = !first.uses(points_[0].lane) && !first.uses(tile_.stage.group);
        for (size_t p = 1; shared && p < points_.size(); ++p)
          shared = substitute(index, at(p, outer).bindings) == first;
        if (!shared) continue;
        for (const RangeTest& test : range_tests(first, load->tensor.shape[d]))
          borders.push_back({test.index, test.extent, 0});
      }
    }
    return borders;
  }

  /// `iteration` counts the trips of the loops so far.
  void nest(const Indices& outer, const Index& iteration) {
    const size_t level = outer.size();
    if (level == unrolled_from_) return straight(outer, 0, 0);
    const Var& axis = axes_[level];
    if (level + 1 < unrolled_from_) {
      const auto body = [&](const Index& trip) {
        Indices inner = outer;
        inner.push_back(trip);
        builder_.branch(shared_borders(inner), [&] { nest(inner, iteration * axis.typical() + trip); });
      };
      if (!peels_taps(tile_.stage, reduction_, axis)) return loop(level, axis.count(), 1, body);
      for (int64_t tap = 0; tap < axis.extent; ++tap) body(tap);
      return;
    }
    const int64_t stride = unroll_ * (across_lanes_ ? tile_.stage.lanes : 1);
    const Extent trips = axis.count() / stride;
    loop(level, trips, stride, [&](const Index& trip) {
      Indices inner = outer;
      inner.push_back(trip * stride);
      const int64_t usual = std::max<int64_t>(trips.typical(), 1);
      const int64_t iterations = typical_count(extents_of({axes_.begin(), axes_.begin() + std::ssize(outer)})) * usual;
      if (!is_block()) prefetch(tile_, reduction_, points_[0], iteration * usual + trip, iterations);
      const auto steps = [&] { straight(outer, inner.back(), stride); };
      builder_.branch(stride == 1 ? shared_borders(inner) : std::vector<Condition>{}, steps);
    });
    const Extent first = trips * stride, rest = axis.count() - first;
    if (!rest.varies()) return rest == 0 ? void() : straight(outer, first, rest);
    const int64_t lanes = across_lanes_ ? tile_.stage.lanes : 1;
    builder_.repeat(ceil_div(rest, lanes), [&](const Index& step) {
      if (!across_lanes_) return straight(outer, step + first, 1);
      straight_across_lanes(outer, step * lanes + first, lanes, builder_.clamp(rest - 1 - step * lanes, lanes - 1));
    });
  }

  /// Emits straight code for the axes that `outer` has no value for. Unless `count` is 0, the first of them takes only
  /// that many steps, from `first`.
  void straight(const Indices& outer, const Index& first, int64_t count) {
    if (across_lanes_) return straight_across_lanes(outer, first, count);
    std::vector<Indices> steps{outer};
    for (size_t a = outer.size(); a < axes_.size(); ++a) {
      const bool partial = a == outer.size() && count > 0;
      std::vector<Indices> longer;
      for (const Indices& step : steps) {
        for (int64_t i = 0; i < (partial ? count : axes_[a].extent); ++i) {
          longer.push_back(step);
          longer.back().push_back(partial ? first + i : Index(i));
        }
      }
      steps = std::move(longer);
    }
    builder_.scope([&] { slides(steps[0]) ? point_by_point(steps) : step_by_step(steps); });
  }

  /// Whether the term is all vectors, as in a depthwise window. Then neighbouring points share loads across steps,
  /// and a point at a time needs the fewest registers. Products with broadcasts share loads within a step.
  bool slides(const Indices& step) {
    const auto is_vector = [&](const Expr& load) { return evaluator_.varies(load, at(0, step)); };
    return !has_reduction(term_) && std::ranges::all_of(find_all(term_, Op::load), is_vector);
  }

  void point_by_point(const std::vector<Indices>& steps) {
    std::vector<size_t> order(points_.size());
    for (size_t p = 0; p < order.size(); ++p) order[p] = p;
    if (const int axis = tile_.stage.vector_axis; axis >= 0) {
      std::ranges::stable_sort(order, {}, [&](size_t p) { return points_[p].bindings[axis].second.offset(); });
    }
    for (const size_t p : order) {
      for (const Indices& step : steps) accumulate(accumulators_[p], 0, at(p, step), step);
    }
  }

  void step_by_step(const std::vector<Indices>& steps) {
    for (const Indices& step : steps) {
      builder_.scope([&] {
        if (is_block()) prefetch_in_block(tile_, reduction_, points_[0], flatten(step, extents_of(axes_)));
        std::vector<Point> points;
        for (size_t p = 0; p < points_.size(); ++p) points.push_back(at(p, step));
        if (!tile_.stage.is_group(term_)) lower_reductions_in(tile_, term_, points);
        for (size_t p = 0; p < points.size(); ++p) accumulate(accumulators_[p], 0, points[p], step);
      });
    }
  }

  void straight_across_lanes(const Indices& outer, const Index& first, int64_t count,
                             const std::optional<Index>& last_lane = {}) {
    const int lanes = tile_.stage.lanes;
    for (int64_t done = 0; done < count; done += lanes) {
      const Var lane = fresh_var(std::min<int64_t>(lanes, count - done));
      Indices step = outer;
      step.push_back(first + done + lane);
      builder_.scope([&] {
        for (size_t p = 0; p < points_.size(); ++p) {
          Point point = at(p, step);
          point.lane = lane;
          point.last_lane = last_lane;
          accumulate(accumulators_[p], done / lanes, point, step);
        }
      });
    }
  }

  void accumulate(const std::vector<Value>& own, size_t copy, const Point& point, const Indices& step) {
    const Op op = combiner(reduction_->reducer);
    const Value total = read(own[copy]);
    Value next;
    if (tile_.stage.is_group(term_)) {
      Instruction dot{
          .kind = Kind::dot, .type = total.type, .lanes = total.lanes, .args = {total.id}, .dot = *tile_.stage.dot};
      for (const Expr& factor : term_->args[0]->args) {
        const Value groups = evaluator_.evaluate_groups(factor->args[0], point, tile_.stage.group);
        if (is_padding(factor, groups)) return;
        dot.args.push_back(builder_.widen(groups, total.lanes * dot.dot.group));
      }
      next = builder_.effect(std::move(dot));
    } else if (op == Op::add && term_->op == Op::mul) {
      const Value a = evaluator_.evaluate(term_->args[0], point);
      const Value b = evaluator_.evaluate(term_->args[1], point);
      if (is_padding(term_->args[0], a) || is_padding(term_->args[1], b)) return;
      next = evaluator_.operate(Op::fma, {a, b, total});
    } else {
      next = evaluator_.operate(op, {total, evaluator_.evaluate(term_, point)});
    }
    if (across_lanes_) next = evaluator_.select(evaluator_.active_lanes(point), next, total);
    assign(own[copy], next);
    if (!finds_position_) return;
    // The position moves when the extreme does, and stays once that is NaN.
    const Value moved = evaluator_.operate(
        Op::bit_and, {evaluator_.operate(Op::ne, {next, total}), evaluator_.operate(Op::eq, {total, total})});
    const Value position = evaluator_.index_value(ordinal(step, extents_of(axes_)), point);
    assign(own.back(), evaluator_.select(moved, position, read(own.back())));
  }

  const TileContext& tile_;
  BlockBuilder& builder_;
  Evaluator& evaluator_;
  Expr reduction_;
  Expr term_;
  Expr biased_;  ///< The reduction plus what its accumulators start from, if that is not its identity.
  const std::vector<Var>& axes_;
  std::vector<Point> points_;
  bool finds_position_;
  bool across_lanes_;
  std::vector<std::vector<Value>> accumulators_;
  size_t unrolled_from_ = 0;
  int64_t unroll_ = 1;
  std::vector<Value> finished_runs_;  ///< Their sum, for each point. Empty unless the sum is long.
  size_t run_level_ = 0;              ///< The loop that is cut into runs.
  int64_t run_terms_ = 0;
};

}  // namespace

void lower_reduction(const TileContext& tile, const Expr& reduction, const std::vector<Point>& points) {
  std::vector<Site> sites;
  std::vector<Point> distinct;
  for (const Point& point : points) {
    Site site = tile.evaluator.site(reduction, point);
    if (tile.builder.recall(site) != nullptr || std::ranges::count(sites, site) > 0) continue;
    sites.push_back(std::move(site));
    distinct.push_back(point);
  }
  if (!distinct.empty()) ReductionLowering(tile, reduction, std::move(distinct)).run();
}

void lower_reductions_in(const TileContext& tile, const Expr& expr, const std::vector<Point>& points) {
  visit(expr, [&](const Expr& node) {
    if (node->op == Op::reduce) lower_reduction(tile, node, points);
    return node->op != Op::reduce;
  });
}

}  // namespace nt::cpu
