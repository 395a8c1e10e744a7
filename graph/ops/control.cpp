#include "graph/ops/control.hpp"

#include <algorithm>
#include <utility>

#include "graph/ops/counts.hpp"
#include "graph/ops/movement.hpp"

namespace nt::ops {
namespace {

/// A loop that keeps nothing of each trip is stopped after this many, as it would most likely never end.
constexpr int64_t most_trips = int64_t{1} << 30;
/// What a loop is taken to make if only its condition can tell.
constexpr int64_t typical_trips = 16;

Control jump_to(int part, const Extent& unless = 0) {
  return {.kind = Control::Kind::jump_unless, .values = {unless}, .target = part};
}

Control no_assignments() { return {.kind = Control::Kind::assign}; }

void add_assignment(Control& assignments, const Dimension& size, const Extent& value) {
  assignments.slots.push_back(size.slot);
  assignments.values.push_back(value);
}

/// 1 or 0.
Extent truth_of(Graph& graph, const Tensor& condition) {
  require(size_of(condition.shape) == 1, "a condition must hold one value, but its shape is {}",
          to_string(condition.shape));
  return count_of(graph, cast(DType::i64, cast(DType::boolean, graph.element(condition, 0))), 1);
}

/// Adds what `build` makes to a new region, whose checks start the part that is returned.
Part in_region(Graph& graph, const Extent& repeats, const std::function<void(Part&)>& build) {
  ControlFlow& control = graph.control;
  Part part{static_cast<int>(control.regions.size())};
  control.regions.push_back({control.region, repeats});
  const int outer = std::exchange(control.region, part.region);
  build(part);
  control.region = outer;
  part.actions = joined(control.regions[part.region].checks, part.actions);
  return part;
}

/// Copies the value into the target as part of an operation. `shape` is the value's, in sizes that are laid out as the
/// target's are.
void add_copy(Graph& graph, Part& part, const Tensor& target, const Shape& shape, const Tensor& value) {
  if (is_empty(value.shape) || is_empty(shape)) return;
  const int outer = std::exchange(graph.control.region, part.region);
  part.actions.emplace_back(graph.store(target, shape, [&](const Indices& i) { return load(value, i); }));
  graph.control.region = outer;
}

void require_alike(const Tensor& a, const Tensor& b, std::string_view what) {
  require(a.type == b.type && a.rank() == b.rank(), "{} as {} {} and as {} {}, which differ in type or rank", what,
          to_string(a.type), to_string(a.shape), to_string(b.type), to_string(b.shape));
}

/// Whether the extent uses a size that was made after the first `known` ones.
bool is_newer(const Graph& graph, const Extent& extent, size_t known) {
  return std::ranges::any_of(dimensions_in(extent),
                             [&](const Dimension& size) { return size.slot >= graph.dimensions.size() + known; });
}

/// Builds a loop for the carried tensors' first shapes, and again with a size for each axis that a trip changes.
class LoopBuilder {
 public:
  LoopBuilder(Graph& graph, const LoopStart& start, const LoopBody& body) : graph_(graph), start_(start), body_(body) {
    // Exporters write a loop that only its condition ends with the largest integer as its number of trips.
    const bool is_bounded = start.trips && (!start.goes_on || start.trips->most() <= most_steps);
    is_capped_ = !is_bounded && start.scans;
    room_ = is_bounded ? std::min(start.trips->most(), most_trips) : most_trips;
    if (is_capped_) room_ = given_capacity(graph, "the number of trips", {{start.goes_on.value().id}});
    going_ = start.goes_on ? truth_of(graph, *start.goes_on) : Extent(1);
    repeats_ = start.goes_on ? smaller(start.trips.value_or(room_), typical_trips) : start.trips.value();
  }

  Trip build() {
    while (!try_body()) {
    }
    Part end{graph_.control.region, {no_assignments()}};
    Trip results = finish(std::get<Control>(end.actions[0]));
    const Extent left = start_.trips ? smaller(*start_.trips, room_ + 1) - Extent(done_) : Extent(1);
    Control next_trip = no_assignments();
    add_assignment(next_trip, trip_, Extent(done_));
    const Part head{end.region, {jump_to(3, start_.goes_on ? smaller(left, Extent(goes_on_)) : left), next_trip}};
    loop_.parts = {first_, head, trip_part_, end};
    graph_.control.operations.push_back(std::move(loop_));
    return results;
  }

 private:
  /// An axis of a carried tensor, by their numbers.
  using Place = std::pair<size_t, int>;

  Dimension own_size(std::string_view name, Range range, const Extent& typical, std::string_view role, bool is_capped) {
    const Dimension size = graph_.new_size(name, range, typical, role, is_capped);
    loop_.slots.push_back(size.slot);
    return size;
  }

  Dimension carried_size(const Place& place) {
    const Range range{0, changing_.at(place)};
    const Extent first = start_.carried[place.first].shape[place.second];
    return own_size("count", range, smaller(first + typical_trips, range.max), "a carried size", true);
  }

  Tensor own_storage(DType type, const Shape& shape) {
    const Tensor tensor = graph_.storage(type, shape);
    loop_.results.push_back(tensor.id);
    return tensor;
  }

  void begin() {
    loop_ = {graph_.control.region};
    known_sizes_ = graph_.control.sizes.size();
    done_ = own_size("trips", {0, room_ + 1}, 0, "the number of trips", is_capped_);
    trip_ = own_size("trip", {0, std::max<int64_t>(room_ - 1, 1)}, 1, "the number of a trip", is_capped_);
    goes_on_ = own_size("condition", {0, 1}, 1, "the condition", false);
    Control sizes = no_assignments();
    add_assignment(sizes, done_, 0);
    add_assignment(sizes, goes_on_, going_);
    current_.clear();
    sizes_.clear();
    first_ = {loop_.region};
    for (size_t k = 0; k < start_.carried.size(); ++k) {
      const Tensor& value = start_.carried[k];
      Shape shape = value.shape;
      for (int axis = 0; axis < value.rank(); ++axis) {
        if (!changing_.contains({k, axis})) continue;
        add_assignment(sizes, sizes_[{k, axis}] = carried_size({k, axis}), value.shape[axis]);
        shape[axis] = Extent(sizes_[{k, axis}]);
      }
      add_copy(graph_, first_, current_.emplace_back(own_storage(value.type, shape)), shape, value);
    }
    first_.actions.insert(first_.actions.begin(), sizes);
  }

  /// The room for an axis that a trip takes from one extent to another, if it keeps changing at that rate.
  int64_t room_to_change(const Extent& from, const Extent& to, const Tensor& next) const {
    const int64_t growth = std::max<int64_t>((to - from).most(), 0);
    if (graph_.control.max_count || (growth > 0 && room_ == most_trips)) {
      return std::max(from.most(), given_capacity(graph_, "a size that grows with each trip", {{next.id}}));
    }
    return from.most() + checked_product(growth, room_).most();
  }

  /// Notes the axes that the trip changes, and says if the body must be built again for them.
  bool finds_changes(const std::vector<Tensor>& next) {
    const std::map<Place, int64_t> before = changing_;
    require(next.size() == current_.size(), "the body carries {} values, not {}", next.size(), current_.size());
    // An extent may be handed from one tensor to another, and reach each only after that many trips.
    const bool may_widen = ++attempts_ <= next.size() + 1;
    for (size_t k = 0; k < next.size(); ++k) {
      require_alike(current_[k], next[k], "the loop carries a value");
      for (int axis = 0; axis < next[k].rank(); ++axis) {
        const Extent &from = current_[k].shape[axis], &to = next[k].shape[axis];
        if (from == to) continue;
        if (!changing_.contains({k, axis})) {
          changing_[{k, axis}] = std::max<int64_t>(room_to_change(from, to, next[k]), 1);
        } else if (may_widen && std::ranges::count(dimensions_in(to), sizes_.at({k, axis})) == 0) {
          changing_[{k, axis}] = std::max(changing_[{k, axis}], to.most());
        }
      }
    }
    return changing_ != before;
  }

  /// An extent of a scanned result. If it could differ between trips, the first trip sets it and the others must agree.
  Extent scanned_extent(Part& part, const Extent& extent) {
    if (!is_newer(graph_, extent, known_sizes_)) return extent;
    const Dimension size = own_size("count", {0, extent.most()}, extent, "a scanned size", false);
    const Extent is_later = smaller(Extent(trip_), 1);
    graph_.require_equal(extent * is_later, Extent(size) * is_later);
    add_assignment(std::get<Control>(first_.actions[0]), size, 0);
    add_assignment(std::get<Control>(part.actions.emplace_back(no_assignments())), size, extent);
    return Extent(size);
  }

  void add_scans(Part& part, const std::vector<Tensor>& items) {
    scans_.clear();
    for (const Tensor& item : items) {
      Shape shape{1};
      for (const Extent& extent : item.shape) shape.push_back(scanned_extent(part, extent));
      const Tensor& all = scans_.emplace_back(own_storage(item.type, with(shape, 0, std::max<int64_t>(room_, 2))));
      if (is_empty(shape)) continue;
      const auto element = [&](const Indices& i) { return load(item, ops::part(i, 1, all.rank())); };
      const auto place = [&](const Indices& i) { return with(i, 0, i[0] + Index(Extent(trip_))); };
      part.actions.emplace_back(graph_.store(all, shape, element, place));
    }
  }

  /// Each next value is computed into memory of its own, before any replaces the value that the others may read.
  void add_updates(Part& part, const Trip& trip) {
    Control next_sizes = no_assignments(), sizes = no_assignments();
    Part computing{part.region}, replacing{part.region};
    for (size_t k = 0; k < current_.size(); ++k) {
      const Tensor& value = trip.carried[k];
      if (value == current_[k]) continue;
      Shape shape = current_[k].shape;
      for (int axis = 0; axis < value.rank(); ++axis) {
        if (!changing_.contains({k, axis})) continue;
        const Dimension next = carried_size({k, axis});
        add_assignment(next_sizes, next, value.shape[axis]);
        add_assignment(sizes, sizes_.at({k, axis}), shape[axis] = Extent(next));
      }
      const Tensor held = own_storage(value.type, shape);
      add_copy(graph_, computing, held, shape, value);
      add_copy(graph_, replacing, current_[k], shape, held);
    }
    add_assignment(sizes, done_, Extent(done_) + 1);
    if (start_.goes_on) add_assignment(sizes, goes_on_, truth_of(graph_, trip.goes_on.value()));
    if (!next_sizes.slots.empty()) part.actions.emplace_back(next_sizes);
    part.actions = joined(joined(part.actions, computing.actions), joined(replacing.actions, {sizes, jump_to(1)}));
  }

  bool try_body() {
    begin();
    bool is_settled = false;
    trip_part_ = in_region(graph_, repeats_, [&](Part& part) {
      const Trip trip = body_(Extent(trip_), current_);
      is_settled = !finds_changes(trip.carried);
      if (!is_settled) return;
      add_scans(part, trip.scanned);
      add_updates(part, trip);
    });
    return is_settled;
  }

  /// The results are tensors and sizes of their own, so that nothing after the loop can be mistaken for part of it.
  Trip finish(Control& sizes) {
    const auto result = [&](const Tensor& memory, const Shape& shape) {
      const Tensor tensor = graph_.alias(memory, shape);
      loop_.results.push_back(tensor.id);
      return tensor;
    };
    Trip results;
    for (size_t k = 0; k < current_.size(); ++k) {
      Shape shape = current_[k].shape;
      for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (!changing_.contains({k, axis})) continue;
        const Dimension last = carried_size({k, axis});
        add_assignment(sizes, last, std::exchange(shape[axis], Extent(last)));
      }
      results.carried.push_back(result(current_[k], shape));
    }
    Extent made = start_.trips.value_or(0);
    if (start_.goes_on && !scans_.empty()) {
      const Dimension count = own_size("count", {0, room_}, repeats_, "the number of trips", is_capped_);
      add_assignment(sizes, count, Extent(done_));
      made = Extent(count);
    }
    for (const Tensor& all : scans_) {
      const Shape shape = with(all.shape, 0, made);
      results.scanned.push_back(is_empty(shape) ? zeros(graph_, all.type, shape) : result(all, shape));
    }
    return results;
  }

  Graph& graph_;
  const LoopStart& start_;
  const LoopBody& body_;
  int64_t room_ = 0;  ///< For this many trips.
  bool is_capped_ = false;
  Extent going_, repeats_;
  std::map<Place, int64_t> changing_;  ///< The room for each axis that changes.
  size_t attempts_ = 0;

  // Of the latest attempt.
  Operation loop_;
  size_t known_sizes_ = 0;
  Dimension done_, trip_, goes_on_;
  std::map<Place, Dimension> sizes_;
  std::vector<Tensor> current_, scans_;
  Part first_, trip_part_;
};

}  // namespace

std::vector<Tensor> branch(Graph& graph, const Tensor& condition, const Arm& if_true, const Arm& if_false) {
  const Extent truth = truth_of(graph, condition);
  if (!truth.varies()) return truth == 1 ? if_true() : if_false();
  const size_t known_sizes = graph.control.sizes.size();
  std::array<std::vector<Tensor>, 2> values;
  std::array<Part, 2> arms{in_region(graph, 1, [&](Part&) { values[0] = if_true(); }),
                           in_region(graph, 1, [&](Part&) { values[1] = if_false(); })};
  require(values[0].size() == values[1].size(), "its branches give {} and {} results", values[0].size(),
          values[1].size());

  Operation choice{graph.control.region};
  std::array<Control, 2> sizes{no_assignments(), no_assignments()};
  std::vector<std::tuple<Extent, Extent, Extent>> merged;
  const auto either_of = [&](const Extent& a, const Extent& b) {
    if (a == b && !is_newer(graph, a, known_sizes)) return a;
    for (const auto& [first, second, size] : merged) {
      if (first == a && second == b) return size;
    }
    const Range range{std::min(a.least(), b.least()), std::max(a.most(), b.most())};
    const Dimension size = graph.new_size("count", range, larger(a, b), "a size", false);
    choice.slots.push_back(size.slot);
    add_assignment(sizes[0], size, a);
    add_assignment(sizes[1], size, b);
    return std::get<2>(merged.emplace_back(a, b, Extent(size)));
  };
  std::vector<Tensor> results;
  for (size_t k = 0; k < values[0].size(); ++k) {
    const Tensor &a = values[0][k], &b = values[1][k];
    require_alike(a, b, "its branches give a result");
    Shape shape;
    std::ranges::transform(a.shape, b.shape, std::back_inserter(shape), either_of);
    results.push_back(is_empty(shape) ? zeros(graph, a.type, shape) : graph.storage(a.type, shape));
    choice.results.push_back(results.back().id);
  }
  for (const int arm : {0, 1}) {
    if (!choice.slots.empty()) arms[arm].actions.emplace_back(sizes[arm]);
    for (size_t k = 0; k < results.size(); ++k)
      add_copy(graph, arms[arm], results[k], results[k].shape, values[arm][k]);
  }
  arms[0].actions.emplace_back(jump_to(3));
  choice.parts = {{choice.region, {jump_to(2, truth)}}, arms[0], arms[1]};
  graph.control.operations.push_back(std::move(choice));
  return results;
}

Trip run_loop(Graph& graph, const LoopStart& start, const LoopBody& body) {
  return LoopBuilder(graph, start, body).build();
}

}  // namespace nt::ops
